"""Decides what is fused, in which order it runs, and where it lies in memory."""
