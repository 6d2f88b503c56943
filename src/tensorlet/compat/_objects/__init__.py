"""Objects that hold variables, and the checkpoints and SavedModels that are made of them."""
