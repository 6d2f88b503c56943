"""Ops that move, select and describe elements without computing on them."""
