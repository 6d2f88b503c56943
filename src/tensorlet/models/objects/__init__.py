"""A SavedModel as the Python objects that were saved: modules, variables, tables and functions."""
