"""Translates Keras models of every generation into graphs."""
