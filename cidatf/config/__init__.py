"""The frozen options of each command, and their checks. Imports no TensorFlow."""
