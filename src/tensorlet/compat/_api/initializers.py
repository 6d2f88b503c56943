"""TensorFlow's own initialisers, which need no Keras."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.everyday.support import require_choice
from tensorlet.models.objects.tensors import as_tensorflow

_TRUNCATED_STDDEV = 0.87962566103423978
"""That of a standard normal distribution that is cut off at two standard deviations."""


@dataclass(kw_only=True)
class _Initializer:
    dtype: Any = "float32"

    def __call__(self, shape: Any, dtype: Any = None, **partitioning: Any) -> Any:
        lengths = tl.TensorShape(shape).as_list()
        return as_tensorflow(self._values(lengths, dtypes.as_dtype(dtype or self.dtype)))

    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return asdict(self) | {"dtype": dtypes.as_dtype(self.dtype).name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@dataclass
class ConstantV1(_Initializer):
    value: Any = 0

    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.constant(np.asarray(self.value, dtype.dtype), shape=shape)


class Constant(ConstantV1):
    def __call__(self, shape: Any, dtype: Any = None, **partitioning: Any) -> Any:
        return super().__call__(shape, dtype or tl.constant(self.value).dtype)


class Zeros(_Initializer):
    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.zeros(shape, dtype)


class Ones(_Initializer):
    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.ones(shape, dtype)


@dataclass
class RandomUniform(_Initializer):
    minval: Any = -0.05
    maxval: Any = 0.05
    seed: int | None = None

    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.random.uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclass
class RandomNormal(_Initializer):
    mean: Any = 0.0
    stddev: Any = 0.05
    seed: int | None = None

    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.random.normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass
class RandomUniformV1(RandomUniform):
    minval: Any = 0
    maxval: Any = None


@dataclass
class RandomNormalV1(RandomNormal):
    stddev: Any = 1.0


class TruncatedNormal(RandomNormalV1):
    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        return tl.random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass
class VarianceScaling(_Initializer):
    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None

    def _values(self, shape: Sequence[Any], dtype: dtypes.DType) -> Any:
        *window, inputs, outputs = shape if len(shape) > 1 else [math.prod(shape)] * 2
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        kinds = "normal", "truncated_normal", "uniform", "untruncated_normal"
        require_choice("mode", self.mode, tuple(fans))
        require_choice("distribution", self.distribution, kinds)
        stddev = math.sqrt(self.scale / max(1, fans[self.mode] * math.prod(window)))
        if self.distribution == "uniform":
            return tl.random.uniform(shape, -stddev * 3**0.5, stddev * 3**0.5, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return tl.random.normal(shape, 0.0, stddev, dtype, self.seed)
        return tl.random.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


def glorot_uniform(seed: int | None = None, dtype: Any = "float32") -> VarianceScaling:
    return VarianceScaling(1.0, "fan_avg", "uniform", seed, dtype=dtype)


def glorot_normal(seed: int | None = None, dtype: Any = "float32") -> VarianceScaling:
    return VarianceScaling(1.0, "fan_avg", "truncated_normal", seed, dtype=dtype)
