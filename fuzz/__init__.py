"""Fuzzers for what tensorlet parses and what it emits. `python -m fuzz --help` tells more."""
