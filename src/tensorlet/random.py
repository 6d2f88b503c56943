"""Random tensors, with the names and arguments of `tf.random`.

Eagerly, the same seeds give the same numbers as in TensorFlow.
"""

import operator as _operator
import random as _random
from collections.abc import Sequence
from typing import Any

from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.eager.context import current_context as _current_context
from tensorlet.everyday.support import as_vector as _as_vector
from tensorlet.everyday.support import named as _named

_LARGEST_SEED = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321
_GENERATORS = "_random"
"""The container in which seeded ops keep their place in their sequence."""


class _Seeds:
    shared: int | None = None
    for_ops = _random.Random()


def set_seed(seed: int | None) -> None:
    """Makes the random ops that follow repeatable; None makes them unpredictable again."""
    _Seeds.shared = None if seed is None else _operator.index(seed)
    _Seeds.for_ops = _random.Random(_Seeds.shared)
    context = _current_context()
    context.executor.drain()
    context.runtime.resources.discard(_GENERATORS)


def _seed_pair(seed: int | None) -> tuple[int, int]:
    """The two seeds of an op, from its own and the global one. Two zeros mean no seed."""
    if seed is None:
        if _Seeds.shared is None:
            return 0, 0
        seed = _Seeds.for_ops.randint(0, _LARGEST_SEED)
    shared = _DEFAULT_GLOBAL_SEED if _Seeds.shared is None else _Seeds.shared
    first, second = shared % _LARGEST_SEED, _operator.index(seed) % _LARGEST_SEED
    return first, second if first or second else _LARGEST_SEED


def _draw(op_type: str, inputs: Sequence[Any], seed: int | None, **attrs: Any) -> Any:
    is_single_use = seed is None and _Seeds.shared is not None
    attrs["seed"], attrs["seed2"] = _seed_pair(seed)
    applied: Any = dispatch.apply(op_type, inputs, attrs)
    if is_single_use and applied.outputs[0].graph is None:
        applied.context.executor.drain()
        applied.context.runtime.resources.discard(_GENERATORS, applied.rules.state_name)
    return applied.outputs[0]


def _scaled(values: Any, scale: Any, offset: Any, name: str | None) -> Any:
    return raw.AddV2(values * scale, offset, name=name)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Values from `minval` up to, but without, `maxval`, which is 1 by default for floats."""
    dtype = dtypes.as_dtype(dtype)
    low, high = _bounds(minval, maxval, dtype)
    if dtype.is_integer:
        return _named(_draw("RandomUniformInt", [_as_vector(shape), low, high], seed), name)
    values = _draw("RandomUniform", [_as_vector(shape)], seed, dtype=dtype)
    return _scaled(values, high - low, low, name)


def _bounds(minval: Any, maxval: Any, dtype: dtypes.DType) -> tuple[Any, Any]:
    if maxval is None and dtype.is_integer:
        raise InvalidValueError(f"random {dtype.name} values need a maxval")
    return convert(minval, dtype), convert(1 if maxval is None else maxval, dtype)


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Normally distributed values."""
    values = _draw("RandomStandardNormal", [_as_vector(shape)], seed, dtype=dtype)
    return _scaled(values, stddev, mean, name)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Normally distributed values, without those more than two deviations from the mean."""
    values = _draw("TruncatedNormal", [_as_vector(shape)], seed, dtype=dtype)
    return _scaled(values, stddev, mean, name)


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Any:
    """The rows in a random order."""
    return _named(_draw("RandomShuffle", [value], seed), name)


def categorical(
    logits: Any,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """For each row of log-probabilities, `num_samples` classes (int64 by default)."""
    return _named(_draw("Multinomial", [logits, num_samples], seed, output_dtype=dtype), name)


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """Like `uniform`, but always the same for the same `seed`, a pair of integers."""
    dtype = dtypes.as_dtype(dtype)
    low, high = _bounds(minval, maxval, dtype)
    if dtype.is_integer:
        return raw.StatelessRandomUniformInt(_as_vector(shape), seed, low, high, name=name)
    values = raw.StatelessRandomUniform(_as_vector(shape), seed, dtype=dtype)
    return _scaled(values, high - low, low, name)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """Like `normal`, but always the same for the same `seed`, a pair of integers."""
    values = raw.StatelessRandomNormal(_as_vector(shape), seed, dtype=dtype)
    return _scaled(values, stddev, mean, name)
