"""Bytes to plain data and back."""
