"""The real Keras on tensorlet's back end, with Keras 2's spellings and every generation's files."""
