"""The rules of every op, one file per family."""
