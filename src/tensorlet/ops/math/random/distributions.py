"""Gamma, Poisson, binomial and bounded normal values, whose parameters are tensors."""

import math
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, unbroadcast
from tensorlet.ops.loops import widened
from tensorlet.ops.math.random import rejection, sources
from tensorlet.ops.math.random.bounded_normal import bounded_normal
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox
from tensorlet.ops.math.random.plain import count_of

_MOST_BOUNDED_NORMAL_TRIES = 1000
_BOUNDED_NORMAL_BATCH = 100


def _shape_ending_in(shape: Spec, *parameters: Spec) -> Shape:
    dims = shape.as_shape()
    tail = reduce(shapes.broadcast, (x.shape for x in parameters))
    if dims is not None and tail and not shapes.are_compatible(dims[-len(tail) :], tail):
        raise InvalidArgumentError(
            f"the shape {shapes.describe(dims)} must end in that of the parameters, "
            f"{shapes.describe(tail)}"
        )
    return dims


def _draw(sampler: Any, generator: Philox, dims: list[int], first: Array, second: Any) -> Array:
    if 0 in dims:
        return np.zeros(dims)
    flat = [widened(x.ravel()) for x in np.broadcast_arrays(first, second)]
    samples = math.prod(dims) // len(flat[0])
    return rejection.sample(sampler, generator, samples, *flat).reshape(dims)


def _gamma(generator: Philox, dims: list[int], alpha: Array) -> Array:
    alpha = alpha.astype(np.float64)
    return _draw(rejection.gamma, generator, dims, alpha, alpha)


def _gamma_gradient(dy: Any, y: Any, alpha: Any) -> Any:
    return unbroadcast(dy * raw.RandomGammaGrad(alpha, y), alpha)


def _poisson(generator: Philox, dims: list[int], rates: Array, dtype: DType) -> Array:
    return _draw(rejection.poisson, generator, dims, rates.astype(np.float64), float(dtype.max))


def _binomial(generator: Philox, shape: Array, counts: Array, chances: Array) -> Array:
    if counts.dtype.kind == "i":
        counts, chances = counts.astype(np.float64), chances.astype(np.float64)
    return _draw(rejection.binomial, generator, shape.tolist(), counts, chances)


class _SamplesOfEach(sources.SeededOp):
    """The shape says how many samples each element of the parameter gets."""

    def infer(self, shape: Spec, parameter: Spec) -> Shape:
        dims = shape.as_shape()
        return None if dims is None or parameter.shape is None else dims + parameter.shape

    def start(self, context: KernelContext, shape: Array, parameter: Array) -> tuple[Any, Any]:
        dims = [*shape.tolist(), *parameter.shape]
        return self.reserve(context, math.prod(dims) * BLOCKS_PER_SAMPLE), dims


@op("RandomGamma")
class RandomGamma(_SamplesOfEach):
    differentiable = True

    def run(self, context: KernelContext, shape: Array, alpha: Array) -> Array:
        return _gamma(*self.start(context, shape, alpha), alpha)

    def gradient(self, dy: Any, y: Any, shape: Any, alpha: Any) -> Gradients:
        return None, _gamma_gradient(dy, y, alpha)


@op("RandomPoisson", "RandomPoissonV2")
class RandomPoisson(_SamplesOfEach):
    dtype: DType

    def run(self, context: KernelContext, shape: Array, rates: Array) -> Array:
        return _poisson(*self.start(context, shape, rates), rates, self.dtype)


class _Stateless(Op):
    dtype: DType

    def infer(self, shape: Spec, seed: Spec, *parameters: Spec) -> Shape:
        sources.check_seed(seed)
        return _shape_ending_in(shape, *parameters)


@op("StatelessRandomGammaV2")
class StatelessGamma(_Stateless):
    def run(self, shape: Array, seed: Array, alpha: Array) -> Array:
        return _gamma(Philox.from_stateless_seed(seed), shape.tolist(), alpha)

    def gradient(self, dy: Any, y: Any, shape: Any, seed: Any, alpha: Any) -> Gradients:
        return None, None, _gamma_gradient(dy, y, alpha)


@op("StatelessRandomGammaV3")
class KeyedGamma(Op):
    def infer(self, shape: Spec, key: Spec, counter: Spec, algorithm: Spec, alpha: Spec) -> Shape:
        sources.check_key(key, counter, algorithm)
        return _shape_ending_in(shape, alpha)

    def run(
        self, shape: Array, key: Array, counter: Array, algorithm: Array, alpha: Array
    ) -> Array:
        return _gamma(sources.from_key(key, counter, algorithm), shape.tolist(), alpha)

    def gradient(self, dy: Any, y: Any, *inputs: Any) -> Gradients:
        return None, None, None, None, _gamma_gradient(dy, y, inputs[-1])


@op("StatelessRandomPoisson")
class StatelessPoisson(_Stateless):
    differentiable = False

    def run(self, shape: Array, seed: Array, rates: Array) -> Array:
        return _poisson(Philox.from_stateless_seed(seed), shape.tolist(), rates, self.dtype)


@op("StatelessRandomBinomial")
class StatelessBinomial(_Stateless):
    differentiable = False

    def run(self, shape: Array, seed: Array, counts: Array, chances: Array) -> Array:
        return _binomial(Philox.from_stateless_seed(seed), shape, counts, chances)


@op("StatefulRandomBinomial")
class StatefulBinomial(Op):
    differentiable = False

    def infer(self, handle: Spec, algorithm: Spec, shape: Spec, *parameters: Spec) -> Shape:
        algorithm.require_rank(0, "the algorithm")
        return _shape_ending_in(shape, *parameters)

    def run(
        self, handle: Array, algorithm: Array, shape: Array, counts: Array, chances: Array
    ) -> Array:
        batches = np.broadcast(counts, chances).size
        skipped = 50 * (count_of(shape) + 3 * batches)  # As far as TensorFlow's state moves.
        return _binomial(sources.from_variable(handle, algorithm, skipped), shape, counts, chances)


@op("ParameterizedTruncatedNormal")
class BoundedNormal(sources.SeededOp):
    """Each parameter is a scalar, or has an element for each index of the first axis."""

    def infer(self, shape: Spec, *parameters: Spec) -> Shape:
        dims = shape.as_shape()
        if dims == ():
            raise InvalidArgumentError("the shape must not be empty")
        for x in parameters:
            if x.shape not in ((), (1,)):
                wanted = (dims[0] if dims else None,)
                shapes.merge(x.shape, wanted, "the shapes of a parameter and of the first axis")
        return dims

    def run(self, context: KernelContext, shape: Array, *parameters: Array) -> Array:
        count = count_of(shape)
        batches, samples = int(shape[0]), count_of(shape[1:])
        mean, deviation, low, high = parameters
        if mean.size == deviation.size == 1 and low.ndim == high.ndim == 0:
            batches, samples = -(-count // _BOUNDED_NORMAL_BATCH), _BOUNDED_NORMAL_BATCH
        blocks = batches * 2 * _MOST_BOUNDED_NORMAL_TRIES * (samples + 3) // 4
        flat = [np.broadcast_to(x, batches) for x in parameters]
        values = bounded_normal(self.reserve(context, blocks), samples, *flat)
        return values.ravel()[:count].reshape(shape.tolist())


@op("StatelessParameterizedTruncatedNormal")
class StatelessBoundedNormal(_Stateless):
    def run(self, shape: Array, seed: Array, *parameters: Array) -> Array:
        flat = [x.ravel() for x in np.broadcast_arrays(*parameters)]
        samples = count_of(shape) // max(len(flat[0]), 1)
        values = bounded_normal(Philox.from_stateless_seed(seed), samples, *flat)
        return values.T.reshape(shape.tolist())

    def gradient(self, dy: Any, y: Any, shape: Any, seed: Any, *parameters: Any) -> Gradients:
        # As in TensorFlow, the bounds count as moving along with the mean and the deviation.
        mean, deviation = parameters[:2]
        z, low, high = ((x - mean) / deviation for x in (y, *parameters[2:]))
        z_tail, low_tail, high_tail = (raw.Erfc(x / math.sqrt(2)) for x in (z, low, high))
        quantile = (low_tail - z_tail) / (low_tail - high_tail)
        by_low = raw.Exp((z * z - low * low) / 2) * (1 - quantile)
        by_high = raw.Exp((z * z - high * high) / 2) * quantile
        slopes = 1, z, by_low, by_high
        return None, None, *(unbroadcast(dy * slope, x) for slope, x in zip(slopes, parameters))
