"""Ops on state: variables, optimisers, tables, lists and files."""
