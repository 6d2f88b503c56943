"""Random inputs for the array, sparse and ragged ops, and their comparison with TensorFlow."""

import zlib

import numpy as np

import tensorlet as tl
from tests.oracle.compare import assert_agrees

REALS = ["float32", "float64", "int32", "int64"]
NUMBERS = [*REALS, "complex64", "complex128"]
ANY = [*NUMBERS, "float16", "bfloat16", "uint8", "int16", "bool", "string"]
CASES_PER_OP = 20


class Draw:
    """The choices of one case. Its tensors share one dtype, and its indices another."""

    def __init__(self, seed, dtypes):
        self.rng = np.random.default_rng(seed)
        self.dtype = tl.as_dtype(self.pick(dtypes)).dtype
        self.index_dtype = self.pick([np.int32, np.int64])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return bool(self.number(0, 1))

    def slip(self):
        """Mostly 0; added to an argument, it now and then makes that argument wrong."""
        return self.pick([-1, 1]) if self.rng.random() < 0.06 else 0

    def dims(self, low=0, high=4, empty=True):
        lengths = [0] * empty + [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5]
        return [self.pick(lengths) for _ in range(self.number(low, high))]

    def axis(self, rank):
        return self.number(-rank, max(rank - 1, 0)) + self.slip()

    def ints(self, values):
        return np.array(values, self.index_dtype)

    def below(self, limit, shape):
        """Indices in [0, limit), of which one may be just outside."""
        indices = self.ints(self.rng.integers(0, np.maximum(limit, 1), shape))
        if indices.size:
            indices.flat[0] += self.slip()
        return indices

    def tensor(self, shape, low=-4, high=9):
        values = self.rng.integers(low, high + 1, [max(dim, 0) for dim in shape])
        if self.dtype.hasobject:
            return np.array([b"%d" % v for v in values.flat], object).reshape(values.shape)
        if self.dtype.kind == "c":
            values = values + 1j * self.rng.integers(-2, 3, values.shape)
        return np.array(values > 2 if self.dtype.kind == "b" else values).astype(self.dtype)

    def sparse(self, dims, shuffled=False, **limits):
        indices = np.argwhere(self.rng.random(dims) < self.pick([0, 0.3, 0.3, 0.6, 1]))
        if shuffled:
            indices = self.rng.permutation(indices)
        return [indices, self.tensor([len(indices)], **limits), np.array(dims, np.int64)]

    def nested_splits(self, ragged_rank):
        """The splits, and the number of values that they divide."""
        nested, count = [], self.number(0, 4)
        for _ in range(ragged_rank):
            nested.append(self.ints([0, *self.rng.integers(0, 4, count).cumsum()]))
            count = int(nested[-1][-1])
        return nested, count


class Cases(dict):
    """For each op, a function from a Draw to the op's inputs and attrs."""

    def of(self, *op_types, dtypes=ANY):
        def register(make):
            self.update(dict.fromkeys(op_types, (make, dtypes)))
            return make

        return register

    def draw(self, op_type, number):
        make, dtypes = self[op_type]
        return make(Draw([zlib.crc32(op_type.encode()), number], dtypes), op_type)

    def check(self, op_type):
        for number in range(CASES_PER_OP):
            inputs, attrs = self.draw(op_type, number)
            assert_agrees(op_type, *inputs, **attrs)
