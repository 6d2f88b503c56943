"""Dtypes, shapes, errors, proto schemas, the op catalogue and registry, and the dispatch point."""
