"""The common ops under TensorFlow's names, each written once for tensors and graphs.

These modules hold the names at the top of the package; `tl.math`, `tl.nn` and the like hold theirs.
"""
