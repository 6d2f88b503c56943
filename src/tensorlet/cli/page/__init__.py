"""The self-contained page that `show --html` writes."""
