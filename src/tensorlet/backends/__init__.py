"""The back ends, which turn runs of primitives into single calls."""
