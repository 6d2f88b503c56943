"""Image files, decoded to the same pixels as TensorFlow's.

Each decoder gives [frames, height, width, channels], takes 0 `channels` to mean as many as the
file has, and raises InvalidArgumentError for a damaged file.
"""

from collections.abc import Callable

SizeCheck = Callable[[int, int, int, int], None]
"""Called with the shape of the result before any pixel is decoded; it raises to refuse it."""
