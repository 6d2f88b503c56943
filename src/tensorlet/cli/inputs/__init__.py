"""Turns files and literals into the arrays that a model takes."""
