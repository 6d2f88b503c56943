"""A model's inputs and outputs, and tables, pictures, sound and text made into values for them."""
