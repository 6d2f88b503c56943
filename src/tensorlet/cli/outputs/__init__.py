"""Turns the results of a run into text and files."""
