"""The native half of the C libraries.

Most of these modules are written in the subset of Python that `compiler.py` turns into machine
code. Their functions never run as Python; their records describe memory for both halves.
"""
