"""Results: their stored forms, and the ways to show them."""
