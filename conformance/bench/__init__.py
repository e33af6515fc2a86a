"""Times backends side by side, and ranks only results that are right."""
