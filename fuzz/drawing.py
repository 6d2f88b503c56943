"""A random graph as it grows, with the random choices that its makers share."""

import math
import random
from dataclasses import replace

import numpy as np

import tensorlet as tl
from tensorlet import raw_ops as raw

MOST_ELEMENTS = 150_000
LENGTHS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 70)


class Drawing(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.graph = tl.Graph()
        self.inputs = []
        self.index_limits = {}
        """For each input of indices, the length of the axis that they pick from."""
        self.variables = []
        self.initializers = []
        self.assignments = []
        self.pool = []
        """Float tensors of known shape, on which later nodes may build."""
        self.exact = set()
        """Tensors that rounding cannot have touched. Only they may reach a step function."""
        self.finite = set()
        """Inputs that never get NaN or infinity."""
        self.results = []
        self.allows_empty = self.chance(0.08)
        self.has_wild_weights = self.chance(0.1)
        self.is_in_function = False

    def chance(self, probability):
        return self.random() < probability

    def length(self, most=70):
        if self.allows_empty and self.chance(0.1):
            return 0
        return self.choice([length for length in LENGTHS if length <= most])

    def shape(self, rank=None):
        rank = self.choice((0, 1, 2, 2, 3, 3, 4, 4, 5)) if rank is None else rank
        if rank == 4 and self.chance(0.8):
            return [self.choice((1, 1, 1, 2, 3)), self.length(33), self.length(33), self.length()]
        while math.prod(shape := [self.length() for _ in range(rank)]) > MOST_ELEMENTS // 8:
            pass
        return shape

    def array(self, shape, scale=1.0):
        return np.asarray(self.numbers.normal(size=shape) * scale, np.float32)

    def spoil(self, value):
        """Perhaps puts NaN or infinity in one place, or in many."""
        for special in (np.nan, np.inf, -np.inf) if value.size else ():
            if self.chance(0.3):
                count = self.choice((1, 1, 1, 3, value.size // 8))
                value.flat[self.numbers.integers(value.size, size=count)] = special

    def placeholder(self, shape, dtype=tl.float32):
        self.inputs.append(self.graph.placeholder(dtype, shape))
        self.exact.add(self.inputs[-1].name)
        return self.inputs[-1]

    def indices(self, shape, limit):
        indices = self.placeholder(shape, self.choice((tl.int32, tl.int64)))
        self.index_limits[indices.name] = limit
        return indices

    def variable(self, value):
        name = f"variable{len(self.initializers)}"
        handle = raw.VarHandleOp(dtype=tl.float32, shape=value.shape, shared_name=name)
        self.variables.append((handle, value.shape))
        self.initializers.append(raw.AssignVariableOp(handle, value))
        return raw.ReadVariableOp(handle, dtype=tl.float32)

    def weight(self, shape, fan_in=1, *, is_finite=False):
        """A constant, or now and then a variable or an input.

        Some filters must be finite: whether infinity times padding is NaN is left open.
        """
        value = self.array(shape, max(fan_in, 1) ** -0.5)
        if self.has_wild_weights and not is_finite:
            self.spoil(value)
        if self.is_in_function or self.chance(0.75):
            return self.graph.constant(value) if not self.is_in_function else tl.identity(value)
        if self.chance(0.6):
            return self.variable(value)
        fed = self.placeholder(shape)
        self.finite.update([fed.name] * is_finite)
        return fed * max(fan_in, 1) ** -0.5

    def tensor(self, accepts=lambda shape: True, make_shape=None):
        """Mostly the newest fitting tensor, so that chains form; else an older one or an input."""
        fitting = [x for x in self.pool if accepts(dims(x))]
        if fitting and self.chance(0.95):
            return fitting[-1] if self.chance(0.7) else self.choice(fitting)
        while not accepts(shape := (make_shape or self.shape)()):
            pass
        self.pool.append(self.placeholder(shape))
        return self.pool[-1]

    def ranked(self, least, most=8):
        return self.tensor(
            lambda shape: least <= len(shape) <= most,
            lambda: self.shape(self.randint(least, min(most, 4))),
        )

    def like(self, shape):
        """Some tensor of exactly this shape."""
        fitting = [x for x in self.pool if dims(x) == list(shape)]
        if fitting and self.chance(0.7):
            return self.choice(fitting)
        if self.is_in_function or self.chance(0.6):
            return self.weight(shape)
        return self.placeholder(shape)

    def broadcastable(self, x):
        shape = dims(x)
        if self.chance(0.4):
            return self.like(shape)
        if self.chance(0.4):
            return self.like(shape[-1:])
        kept = shape[self.randint(0, len(shape)) :]
        grown = [self.length(4) if length == 1 else length for length in kept]
        return self.like([1 if self.chance(0.4) else length for length in grown])

    def is_exact(self, x):
        return x.name in self.exact


def some_target(rng, targets):
    """With a small cache, even small layers are run by strips, and batches by chunks."""
    target = rng.choice(targets)
    if target.lanes == 16 and rng.random() < 0.5:
        target = replace(target, has_spare_adders=True)
    return replace(target, cache_bytes=rng.choice((target.cache_bytes,) * 3 + (2048, 1 << 15)))


def dims(x):
    return x.shape.as_list()
