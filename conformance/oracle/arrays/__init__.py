"""The oracle of ops with axes: their steps are evaluated on enclosure arrays, with one rule for each primitive."""
