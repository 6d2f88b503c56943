"""The ops of TensorFlow Text."""
