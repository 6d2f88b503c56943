"""Holds a model's results against the other engine, and against TensorFlow or LiteRT."""
