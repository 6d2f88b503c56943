"""The ops of TensorFlow Decision Forests."""
