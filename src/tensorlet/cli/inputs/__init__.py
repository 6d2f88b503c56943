"""The values and labels that a command line names."""
