"""Keras's spellings for loading a model and predicting with it."""
