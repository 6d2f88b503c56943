"""The real Keras on tensorlet's back end, with Keras 2's names and every generation's files."""
