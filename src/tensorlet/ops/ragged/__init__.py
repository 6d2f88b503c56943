"""Ops on ragged tensors: flat values, and nested partitions of them into rows."""
