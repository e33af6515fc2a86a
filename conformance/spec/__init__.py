"""What an op means: the model of a spec, and the loader of its YAML."""
