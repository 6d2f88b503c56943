"""Ops on strings: editing, Unicode, patterns, hashes and parsers."""
