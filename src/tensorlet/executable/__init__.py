"""What compiling returns: plain data, which can be checked, shown, saved and loaded."""
