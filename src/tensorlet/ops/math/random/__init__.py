"""Random numbers, with the bits that TensorFlow gives for the same seeds."""
