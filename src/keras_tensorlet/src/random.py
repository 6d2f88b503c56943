"""Random tensors. They come from TensorFlow's stateless ops, so a seed gives its numbers."""

from typing import Any

import numpy as np
from keras.src.random.seed_generator import SeedGenerator as SeedGenerator
from keras.src.random.seed_generator import draw_seed as draw_seed
from keras.src.random.seed_generator import make_default_seed as make_default_seed

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops import tensors
from keras_tensorlet.src.ops.tensors import as_dtype, cast, convert_to_tensor, vector, widened
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def seed_dtype() -> str:
    return "int64"


def _key(seed: Any) -> Any:
    """The next two seeds, brought into int32 as Keras does for TensorFlow."""
    return cast(convert_to_tensor(draw_seed(seed)) % (2**31 - 2), "int32")


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    values = raw.StatelessRandomNormal(vector(shape), _key(seed), dtype=as_dtype(dtype))
    return values * cast(stddev, dtype) + cast(mean, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    values = raw.StatelessTruncatedNormal(vector(shape), _key(seed), dtype=as_dtype(dtype))
    return values * cast(stddev, dtype) + cast(mean, dtype)


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    low, high = cast(minval, dtype), cast(maxval, dtype)
    return tl.random.stateless_uniform(vector(shape), _key(seed), low, high, low.dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Any:
    is_wide = as_dtype(dtype) in (tl.uint32, tl.int64, tl.uint64)
    return cast(uniform(shape, minval, maxval, "int64" if is_wide else "int32", seed), dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any = "int64", seed: Any = None) -> Any:
    logits = widened(convert_to_tensor(logits))
    *outer, classes = tensors.shape(logits)
    drawn = raw.StatelessMultinomial(knp.reshape(logits, [-1, classes]), num_samples, _key(seed))
    return cast(knp.reshape(drawn, [*outer, num_samples]), dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    x = convert_to_tensor(inputs)
    if isinstance(rate, int | float):
        if not 0 <= rate <= 1:
            raise InvalidValueError(f"`rate` must be between 0 and 1, not {rate}")
        if rate in (0, 1):
            return tl.zeros_like(x) if rate else x
    x, dims = tensors.as_float(x), tensors.shape(x)
    if noise_shape is not None:
        own = dims[len(dims) - len(noise_shape) :]
        dims = tuple(length if n is None else n for n, length in zip(noise_shape, own))
    noise = raw.StatelessRandomUniform(vector(dims), _key(seed), dtype=x.dtype)
    return tl.where(noise >= cast(rate, x.dtype), x / cast(1 - rate, x.dtype), 0)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Any:
    x = convert_to_tensor(x)
    order = tl.argsort(uniform([tensors.shape(x)[axis]], dtype="float32", seed=seed))
    return tl.gather(x, order, axis=axis)


def _gamma(shape: Any, alpha: Any, dtype: Any, key: Any) -> Any:
    alpha = raw.BroadcastTo(widened(cast(alpha, dtype)), vector(shape))
    return tl.maximum(raw.StatelessRandomGammaV2(vector(shape), key, alpha), _tiny(alpha))


def _tiny(x: Any) -> float:
    return float(np.finfo(x.dtype.dtype).tiny)


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Any:
    return cast(_gamma(shape, alpha, dtype, _key(seed)), dtype)


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Any:
    key = _key(seed)
    first, second = _gamma(shape, alpha, dtype, key), _gamma(shape, beta, dtype, key + 12)
    return cast(first / (first + second), dtype)


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Any:
    counts, probabilities = cast(counts, "float32"), cast(probabilities, "float32")
    drawn = raw.StatelessRandomBinomial(vector(shape), _key(seed), counts, probabilities)
    return cast(drawn, dtype)
