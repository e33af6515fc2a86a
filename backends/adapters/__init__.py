"""Other libraries as backends. An adapter moves arrays and names the library's function; it computes nothing."""
