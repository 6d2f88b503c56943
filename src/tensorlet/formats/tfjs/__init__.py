"""The files of a TensorFlow.js model."""
