"""The PyTorch front end: it runs a reference on enclosures, with the rules of `conformance.oracle.arrays`."""
