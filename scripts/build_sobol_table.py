"""Recovers Joe and Kuo's direction numbers from the points of TensorFlow's SobolSample."""

import itertools

import numpy as np
import tensorflow as tf

from tensorlet.ops.math.random.sobol import BITS, TABLE_FILE, extend_directions

HIGHEST_DEGREE = 15
DIMENSIONS = 3667
"""One for each primitive polynomial up to that degree, and the first, which needs none."""


def direction_numbers(bit: int) -> np.ndarray:
    """The point whose Gray code is this one bit is that bit's direction."""
    point = tf.math.sobol_sample(DIMENSIONS, 1, skip=2 ** (bit + 1) - 2, dtype=tf.float64)
    return (point.numpy()[0] * 2 ** (bit + 1)).astype(np.int64)


def main() -> None:
    known = BITS - 2
    rows = np.stack([direction_numbers(bit) for bit in range(known)], axis=1)[1:].tolist()
    candidates = itertools.islice(itertools.count(3, 2), 2**HIGHEST_DEGREE)  # They are in order.
    polynomials = [
        next(p for p in candidates if extend_directions(p, row)[:known] == row) for row in rows
    ]
    first = np.array(rows)[:, :HIGHEST_DEGREE].astype(np.uint16, order="F")
    np.savez_compressed(TABLE_FILE, polynomials=np.array(polynomials, np.uint16), first=first)


if __name__ == "__main__":
    main()
