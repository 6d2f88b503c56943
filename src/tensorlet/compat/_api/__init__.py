"""The functions that TensorFlow has and `tl` has not, in a module for each of its own."""
