"""Uniform and normal values, from each source of randomness."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.math.random import philox, sources
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox

_DISTRIBUTIONS: dict[str, Callable[[Philox, int, DType], Array]] = {
    "FullInt": philox.full_range_integers,
    "Ints": philox.full_range_integers,
    "TruncatedNormal": philox.truncated_normal,
    "Normal": philox.normal,
    "Uniform": philox.uniform,
}
"""By a part of the op's name; the first that fits is meant."""


def count_of(shape: Array) -> int:
    return math.prod(shape.tolist())


class _Plain(Op):
    """The integer ops among these take their two bounds after their other inputs."""

    dtype: DType
    differentiable = False

    def result_shape(self, shape: Spec, bounds: Sequence[Spec]) -> Shape:
        for bound in bounds:
            bound.require_rank(0, "a bound")
        return shape.as_shape()

    def sample(self, generator: Philox, shape: Array, bounds: Sequence[Array]) -> Array:
        count = count_of(shape)
        if bounds:
            low, high = bounds
            if count and low >= high:
                raise InvalidArgumentError(f"minval {low} must be less than maxval {high}")
            if not (low.dtype.kind in "iu" and low.itemsize >= 4):
                raise UnimplementedError(f"random {low.dtype.name} values between bounds")
            values = philox.integers(generator, count, low, high) if count else low.repeat(0)
            return values.reshape(shape.tolist())
        draw = next(draw for part, draw in _DISTRIBUTIONS.items() if part in self.op_type)
        if draw is philox.full_range_integers:
            has_dtype = self.dtype.is_integer and self.dtype.size >= 4
        else:
            has_dtype = self.dtype.is_floating and self.dtype.size >= 2
        if not has_dtype:
            raise UnimplementedError(f"random {self.dtype.name} values of this kind")
        return draw(generator, count, self.dtype).reshape(shape.tolist())


@op("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal")
class FromAttrs(_Plain, sources.SeededOp):
    def infer(self, shape: Spec, *bounds: Spec) -> Shape:
        return self.result_shape(shape, bounds)

    def run(self, context: KernelContext, shape: Array, *bounds: Array) -> Array:
        generator = self.reserve(context, count_of(shape) * BLOCKS_PER_SAMPLE)
        return self.sample(generator, shape, bounds)


_STATELESS = [
    "StatelessRandomUniform",
    "StatelessRandomUniformInt",
    "StatelessRandomUniformFullInt",
    "StatelessRandomNormal",
    "StatelessTruncatedNormal",
]


@op(*_STATELESS, traits=Trait.COSTLY)
class FromSeed(_Plain):
    def infer(self, shape: Spec, seed: Spec, *bounds: Spec) -> Shape:
        sources.check_seed(seed)
        return self.result_shape(shape, bounds)

    def run(self, shape: Array, seed: Array, *bounds: Array) -> Array:
        return self.sample(Philox.from_stateless_seed(seed), shape, bounds)

    def decompose(self, shape: Any, seed: Any, *bounds: Any) -> Any:
        if self.op_type != "StatelessRandomUniform" or self.dtype is not dtypes.float32:
            return None
        words = raw.StatelessRandomUniformFullInt(shape, seed, dtype=dtypes.int32)
        return raw.Cast(raw.BitwiseAnd(words, 2**23 - 1), DstT=self.dtype) * 2.0**-23


@op(*(f"{name}V2" for name in _STATELESS))
class FromKey(_Plain):
    def infer(self, shape: Spec, key: Spec, counter: Spec, algorithm: Spec, *bounds: Spec) -> Shape:
        sources.check_key(key, counter, algorithm)
        return self.result_shape(shape, bounds)

    def run(
        self, shape: Array, key: Array, counter: Array, algorithm: Array, *bounds: Array
    ) -> Array:
        return self.sample(sources.from_key(key, counter, algorithm), shape, bounds)


@op("StatefulUniform", "StatefulUniformInt", "StatefulUniformFullInt")
@op("StatefulStandardNormalV2", "StatefulTruncatedNormal")
class FromVariable(_Plain):
    def infer(self, handle: Spec, algorithm: Spec, shape: Spec, *bounds: Spec) -> Shape:
        algorithm.require_rank(0, "the algorithm")
        return self.result_shape(shape, bounds)

    def run(self, handle: Array, algorithm: Array, shape: Array, *bounds: Array) -> Array:
        return self.sample(sources.from_variable(handle, algorithm, count_of(shape)), shape, bounds)


@op("StatefulStandardNormal")
class FromTaggedVariable(_Plain):
    def infer(self, handle: Spec, shape: Spec) -> Shape:
        return shape.as_shape()

    def run(self, handle: Array, shape: Array) -> Array:
        return self.sample(sources.from_variable(handle, None, count_of(shape)), shape, ())


@op("NonDeterministicInts")
class NonDeterministicInts(_Plain):
    def infer(self, shape: Spec) -> Shape:
        return shape.as_shape()

    def run(self, shape: Array) -> Array:
        return self.sample(Philox.from_seeds(0, 0), shape, ())
