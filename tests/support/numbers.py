"""Seeded arrays for tests of the mathematical ops."""

import numpy as np

import tensorlet as tl

FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 2.5, -3.0, np.inf, -np.inf, np.nan]


class Numbers:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *shape, dtype="float64", low=-3, high=3):
        """Uniform values; integers go three times as far, and complex ones have two such parts."""
        dtype = tl.as_dtype(dtype)
        real, imag = self.rng.uniform(0 if dtype.is_unsigned else low, high, (2, *shape))
        if dtype.is_bool:
            return np.asarray(real > 0)
        values = real + 1j * imag if dtype.is_complex else real * (3 if dtype.is_integer else 1)
        return np.asarray(values).astype(dtype.dtype)

    def well_conditioned(self, *shape, dtype="float64"):
        """Matrices whose diagonals dominate."""
        x = self(*shape, dtype=dtype, low=-1, high=1)
        return x + (np.eye(*shape[-2:]) * (2 + shape[-1])).astype(x.dtype)

    def positive_definite(self, *shape, dtype="float64"):
        x = self.well_conditioned(*shape, dtype=dtype)
        return x @ x.conj().mT
