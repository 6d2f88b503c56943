"""A model's inputs and outputs, and tables, images, audio and text made into values for them."""
