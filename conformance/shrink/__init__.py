"""Makes a failing case small, and says what the failure depends on."""
