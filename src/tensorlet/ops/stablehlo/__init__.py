"""Translates StableHLO, and the `Xla*` ops that mirror it, into ordinary ops."""
