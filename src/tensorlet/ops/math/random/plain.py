"""Uniform and normal values, from each source of randomness."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait, UntraceableError
from tensorlet.ops.math.random import philox, sources
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox
from tensorlet.ops.traceable import primitive, violated

_DISTRIBUTIONS: dict[str, Callable[[Philox, int, DType], Array]] = {
    "FullInt": philox.full_range_integers,
    "Ints": philox.full_range_integers,
    "TruncatedNormal": philox.truncated_normal,
    "Normal": philox.normal,
    "Uniform": philox.uniform,
}
"""By a part of the op's name; the first that fits is meant."""
_KINDS = (
    *("RandomUniformInt", "RandomUniformFullInt", "RandomUniform"),
    *("TruncatedNormal", "RandomNormal"),
)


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

    def traced_sample(self, state: Any, shape: Array, bounds: Sequence[Any]) -> Any:
        """`sample`, from the three numbers of a generator's state."""
        generator: Any = _TracedPhilox(state)
        if not bounds:
            return self.sample(generator, shape, ())
        is_odd = bounds[0].dtype.kind not in "iu" or bounds[0].itemsize < 4
        if is_odd or violated(bounds[0] >= bounds[1], "minval must be less than maxval"):
            raise UntraceableError
        low, high = (x.view(f"u{x.itemsize}") for x in bounds)
        words = philox.full_range_integers(generator, count_of(shape), dtypes.of_numpy(low.dtype))
        if low.itemsize == 4:
            # Doubles divide in vectors, and exactly enough.
            span = (high - low).astype(np.float64)
            rest = (words - np.floor(words / span) * span).astype(np.int64).astype(np.uint32)
        else:
            rest = words % (high - low)
        return (rest + low).view(bounds[0].dtype).reshape(shape.tolist())


class _TracedPhilox(NamedTuple):
    state: Any

    def words(self, count: int) -> Any:
        return primitive("_Philox", self.state, count, dtype=dtypes.uint32)

    def longs(self, count: int) -> Any:
        return primitive("_Philox", self.state, count, dtype=dtypes.uint64)


@private_op(
    "_Philox",
    inputs=["state: uint64", "count: int32"],
    outputs=["bits: dtype"],
    attrs=["dtype: type"],
)
class Bits(Op):
    """The first words of a generator, or pairs of them."""

    dtype: DType

    def infer(self, state: Spec, count: Spec) -> Shape:
        return (count.item(),)

    def run(self, state: Array, count: Array) -> Array:
        return philox.full_range_integers(Philox.from_state(state.tolist()), int(count), self.dtype)


class _Stateful(_Plain):
    """In compiled code, `reserved` draws on the state, and a stateless op does the work."""

    def from_state(self, state: Any, shape: Any, *bounds: Any) -> list[Any]:
        kind = next(x for x in _KINDS if x.removeprefix("Random") in self.op_type)
        stateless = getattr(raw, f"Stateless{kind}V2")
        attrs = {} if bounds else {"dtype": self.dtype}
        return [stateless(shape, state[2:], state[:2], sources.PHILOX, *bounds, **attrs)]

    def sample_with(self, compiled: Any, generator: Philox, shape: Array, bounds: Any) -> Any:
        try:
            return compiled(self.from_state, [generator.state(), shape, *bounds], (1,))
        except Error:
            return [self.sample(generator, shape, bounds)]  # It words the error.


@op(
    "RandomUniform",
    "RandomUniformInt",
    "RandomStandardNormal",
    "TruncatedNormal",
    traits=Trait.COSTLY,
)
class FromAttrs(_Stateful, sources.SeededOp):
    def infer(self, shape: Spec, *bounds: Spec) -> Shape:
        return self.result_shape(shape, bounds)

    def run(self, context: KernelContext, shape: Array, *bounds: Array) -> Array:
        generator = self.reserve(context, count_of(shape) * BLOCKS_PER_SAMPLE)
        return self.sample(generator, shape, bounds)

    def run_with(self, compiled: Any, context: KernelContext, shape: Array, *bounds: Array) -> Any:
        generator = self.reserve(context, count_of(shape) * BLOCKS_PER_SAMPLE)
        return self.sample_with(compiled, generator, shape, bounds)

    def reserved(self, shape: Any, *bounds: Any) -> Any:
        return raw._Reserve(shape, owner=self.op_type, seed=self.seed, seed2=self.seed2)


@private_op(
    "_Reserve",
    inputs=["shape: T"],
    outputs=["state: uint64"],
    attrs=["T: type", "owner: string", "seed: int", "seed2: int"],
    is_stateful=True,
)
class Reserve(sources.SeededOp):
    """The generator that a node of this name and of the type `owner` would draw on."""

    owner: bytes

    def __post_init__(self) -> None:
        self.op_type = self.owner.decode()

    def infer(self, shape: Spec) -> Shape:
        return (3,)

    def run(self, context: KernelContext, shape: Array) -> Array:
        return self.reserve(context, count_of(shape) * BLOCKS_PER_SAMPLE).state()


_STATELESS = [f"Stateless{kind}" for kind in _KINDS]


@op(*_STATELESS, traits=Trait.TRACEABLE)
class FromSeed(_Plain):
    def infer(self, shape: Spec, seed: Spec, *bounds: Spec) -> Shape:
        sources.check_seed(seed)
        return self.result_shape(shape, bounds)

    def run(self, shape: Array, seed: Array, *bounds: Array) -> Array:
        return self.sample(Philox.from_stateless_seed(seed), shape, bounds)

    def traced(self, shape: Array, seed: Any, *bounds: Any) -> Any:
        seed = seed.astype(np.int64).view(np.uint64)
        first = np.concatenate([seed, np.array([philox.SEED_SCRAMBLING_KEY], np.uint64)])
        pair = _TracedPhilox(first).longs(2)
        return self.traced_sample(
            np.concatenate([np.zeros(1, np.uint64), pair[::-1]]), shape, bounds
        )


@op(*(f"{name}V2" for name in _STATELESS), traits=Trait.TRACEABLE)
class FromKey(_Plain):
    def infer(self, shape: Spec, key: Spec, counter: Spec, algorithm: Spec, *bounds: Spec) -> Shape:
        sources.check_key(key, counter, algorithm)
        return self.result_shape(shape, bounds)

    def run(
        self, shape: Array, key: Array, counter: Array, algorithm: Array, *bounds: Array
    ) -> Array:
        return self.sample(sources.from_key(key, counter, algorithm), shape, bounds)

    def traced(self, shape: Array, key: Any, counter: Any, algorithm: Array, *bounds: Any) -> Any:
        sources.from_key(np.zeros(1, int), np.zeros(counter.shape, int), algorithm)  # It checks.
        return self.traced_sample(np.concatenate([counter[:2], key]), shape, bounds)


@op("StatefulUniform", "StatefulUniformInt", "StatefulUniformFullInt", traits=Trait.COSTLY)
@op("StatefulStandardNormalV2", "StatefulTruncatedNormal", traits=Trait.COSTLY)
class FromVariable(_Stateful):
    def infer(self, handle: Spec, algorithm: Spec, shape: Spec, *bounds: Spec) -> Shape:
        algorithm.require_rank(0, "the algorithm")
        return self.result_shape(shape, bounds)

    def run(self, handle: Array, algorithm: Array, shape: Array, *bounds: Array) -> Array:
        return self.sample(sources.from_variable(handle, algorithm, count_of(shape)), shape, bounds)

    def run_with(self, compiled: Any, _: Any, handle: Array, algorithm: Array, *rest: Array) -> Any:
        generator = sources.from_variable(handle, algorithm, count_of(rest[0]))
        return self.sample_with(compiled, generator, rest[0], rest[1:])

    def reserved(self, handle: Any, algorithm: Any, shape: Any, *bounds: Any) -> Any:
        # A larger count is refused with the result that it asks for.
        count = np.uint64(count_of(shape.spec.value) % 2**64)
        state = raw.RngReadAndSkip(handle, raw.Cast(algorithm, DstT=dtypes.int32), count)
        return raw.Bitcast(state, type=dtypes.uint64)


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
