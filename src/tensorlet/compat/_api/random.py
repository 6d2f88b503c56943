"""The rest of `tf.random`."""

import enum
import secrets
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.compat._conventions import op_function
from tensorlet.compat._objects.tracking import Trackable
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday.support import as_vector, require_choice
from tensorlet.models.objects.tensors import EagerVariable
from tensorlet.random import _draw

Name = str | None


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: Name = None,
) -> Any:
    dtype = dtypes.as_dtype(dtype)
    beta = convert(1 if beta is None else beta, dtype)
    alpha = convert(alpha, dtype) + tl.zeros_like(beta)
    values = _draw("RandomGamma", [as_vector(shape), alpha], seed) / beta
    return tl.maximum(values, np.finfo(dtype.dtype).tiny, name)


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: Name = None
) -> Any:
    return _draw("RandomPoissonV2", [as_vector(shape), lam], seed, dtype=dtype)


def multinomial(
    logits: Any, num_samples: Any, seed: Any = None, name: Name = None, output_dtype: Any = None
) -> Any:
    return tl.random.categorical(logits, num_samples, output_dtype, seed, name)


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: Name = None,
) -> Any:
    """Without either bound, integers take any value."""
    if minval is None and maxval is None:
        return raw.StatelessRandomUniformFullInt(as_vector(shape), seed, dtype=dtype, name=name)
    return tl.random.stateless_uniform(shape, seed, minval, maxval, dtype, name)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: Name = None,
) -> Any:
    return raw.StatelessTruncatedNormal(as_vector(shape), seed, dtype=dtype) * stddev + mean


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: Name = None
) -> Any:
    return raw.StatelessMultinomial(logits, num_samples, seed, output_dtype=dtype, name=name)


def stateless_shuffle(tensor: Any, seed: Any, alg: Any = None, name: Name = None) -> Any:
    key, counter = raw.StatelessRandomGetKeyCounter(seed)
    return raw.StatelessShuffle(tensor, key, counter, Algorithm.PHILOX.value, name=name)


def split(seed: Any, num: Any = 2) -> Any:
    seed = convert(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype)


def fold_in(seed: Any, data: Any) -> Any:
    data = convert(data)
    return tl.stack([stateless_uniform([], seed, None, None, data.dtype), data])


class Algorithm(enum.Enum):
    PHILOX = 1


class Generator(Trackable):
    """Philox, with its counter and key in a variable."""

    algorithm = Algorithm.PHILOX.value

    def __init__(self, copy_from: Any = None, state: Any = None, alg: Any = None) -> None:
        require_choice("alg", alg, (None, "philox", Algorithm.PHILOX, self.algorithm))
        state = state if copy_from is None else copy_from.state
        self._state_var = EagerVariable(state, False, name="StateVar:0", dtype=dtypes.int64)

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> "Generator":
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> "Generator":
        return cls(state=_state_of(seed), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> "Generator":
        return cls.from_seed(secrets.randbits(192), alg)

    @property
    def state(self) -> Any:
        return self._state_var

    def reset(self, state: Any) -> None:
        self._state_var.assign(state)

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(_state_of(seed))

    def _draw(self, op_type: str, shape: Any, *bounds: Any, **attrs: Any) -> Any:
        shape = convert(as_vector(shape), dtypes.int32)
        count = tl.cast(tl.reduce_prod(shape), dtypes.uint64)
        state = raw.RngReadAndSkip(self._state_var, self.algorithm, count)
        words = tl.bitcast(state, dtypes.uint64)
        return getattr(raw, op_type)(shape, words[2:3], words[:2], self.algorithm, *bounds, **attrs)

    @op_function
    def normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32
    ) -> Any:
        return self._draw("StatelessRandomNormalV2", shape, dtype=dtype) * stddev + mean

    @op_function
    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32
    ) -> Any:
        return self._draw("StatelessTruncatedNormalV2", shape, dtype=dtype) * stddev + mean

    @op_function
    def uniform(
        self, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32
    ) -> Any:
        if minval is None and maxval is None:
            return self.uniform_full_int(shape, dtype)
        low, high = tl.random._bounds(minval, maxval, dtypes.as_dtype(dtype))
        if low.dtype.is_integer:
            return self._draw("StatelessRandomUniformIntV2", shape, low, high)
        return self._draw("StatelessRandomUniformV2", shape, dtype=dtype) * (high - low) + low

    @op_function
    def uniform_full_int(self, shape: Any, dtype: Any = dtypes.uint64) -> Any:
        return self._draw("StatelessRandomUniformFullIntV2", shape, dtype=dtype)

    @op_function
    def make_seeds(self, count: int = 1) -> Any:
        keys = self.uniform_full_int([count], dtypes.int64)
        return tl.stack([keys, tl.zeros_like(keys)])

    def split(self, count: int = 1) -> list["Generator"]:
        return [Generator(state=[0, 0, int(key)]) for key in self.make_seeds(count)[0]]


def _state_of(seed: Any) -> Any:
    words = [seed >> 64 * n for n in range(3)] if isinstance(seed, int) else list(map(int, seed))
    padded = [0] * (3 - len(words)) + words[:3]
    return np.array([word % 2**64 for word in padded], np.uint64).view(np.int64)


_global_generator: list[Generator] = []


def get_global_generator() -> Generator:
    if not _global_generator:
        set_global_generator(Generator.from_non_deterministic_state())
    return _global_generator[0]


def set_global_generator(generator: Generator) -> None:
    _global_generator[:] = [generator]
