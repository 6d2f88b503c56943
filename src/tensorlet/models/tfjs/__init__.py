"""Loads the graph models and the layers models of TensorFlow.js."""
