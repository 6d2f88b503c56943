"""The `tensorlet` command."""
