"""Discrete Fourier transforms over the last one, two or three axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, cast, shape_of

_MANY_SAMPLES = 1024
_RANKS = {"": 1, "2D": 2, "3D": 3}


def _variants(*stems: str) -> list[str]:
    return [stem + suffix for stem in stems for suffix in _RANKS]


def _half_length(length: Dim) -> Dim:
    """How many frequencies determine a real signal of this length."""
    return length // 2 + 1 if length else length


def _pad_to(x: Any, shape: Any) -> Any:
    """`x` with zeros at the end of each axis."""
    missing = shape - shape_of(x)
    if missing.spec.value is not None and not missing.spec.value.any():
        return x
    return raw.Pad(x, raw.Pack([missing * 0, missing], axis=1))


class Transform(Op):
    def __post_init__(self) -> None:
        prefix, _, self.suffix = self.op_type.partition("FFT")
        self.is_inverse = "I" in prefix
        self.rank = _RANKS[self.suffix]
        self.axes = tuple(range(-self.rank, 0))

    def transformed(self, x: Array, real_lengths: Sequence[int] | None = None) -> Array:
        """An axis at a time. Lengths are given for a real signal."""
        lengths = real_lengths or x.shape[-self.rank :]
        function = np.fft.ifft if self.is_inverse else np.fft.fft
        steps: list[Any] = [(function, length, axis) for length, axis in zip(lengths, self.axes)]
        if real_lengths:
            steps[-1] = np.fft.irfft if self.is_inverse else np.fft.rfft, lengths[-1], -1
        if self.is_inverse:
            for function, length, axis in steps if real_lengths else reversed(steps):
                x = function(x, length, axis)
            return x
        # NumPy keeps to single precision only if it scales the result.
        is_scaled = x.size >= _MANY_SAMPLES and x.real.itemsize <= 4
        for function, length, axis in reversed(steps):
            x = function(x, length, axis, "forward" if is_scaled else None)
        if is_scaled:
            x = np.ascontiguousarray(x)
            x.view(np.float32)[...] *= math.prod(lengths)
        return x

    def related_op(self, stem: str) -> Any:
        return getattr(raw, stem + self.suffix)


@op(*_variants("FFT", "IFFT"), traits=Trait.SPECTRAL)
@op(*_variants("BatchFFT", "BatchIFFT"))
class ComplexTransform(Transform):
    def infer(self, x: Spec) -> Shape:
        return x.require_min_rank(self.rank)

    def run(self, x: Array) -> Array:
        return self.transformed(x) if x.size else x

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        size = cast(raw.Prod(shape_of(x)[-self.rank :], 0), x.dtype)
        if self.is_inverse:
            return (self.related_op("FFT")(dy) / size,)
        return (self.related_op("IFFT")(dy) * size,)


class _RealTransform(Transform):
    Treal: DType
    Tcomplex: DType

    def infer(self, x: Spec, lengths: Spec) -> Shape:
        shapes.merge(lengths.shape, (self.rank,), "the shape of fft_length and the one expected")
        signal: Dims = lengths.as_shape("fft_length") or (None,) * self.rank
        spectrum = (*signal[:-1], _half_length(signal[-1]))
        needed, made = (spectrum, signal) if self.is_inverse else (signal, spectrum)
        shape = x.require_min_rank(self.rank)
        if shape is None:
            return None
        for length, least in zip(shape[-self.rank :], needed):
            if length and least and length < least:
                raise InvalidArgumentError(
                    f"fft_length {shapes.describe(signal)} needs an input that ends in at least "
                    f"{shapes.describe(needed)}, but its shape is {shapes.describe(shape)}"
                )
        return shape[: -self.rank] + made

    def run(self, x: Array, lengths: Array) -> Array:
        if not x.size or 0 in lengths.tolist():
            shape: Any = self.infer(Spec(self.Treal, x.shape), Spec(self.Treal, None, lengths))
            return np.zeros(shape)
        return self.transformed(x, lengths.tolist())


@op(*_variants("RFFT"), traits=Trait.IRREGULAR | Trait.SPECTRAL)
class RFFT(_RealTransform):
    def gradient(self, dy: Any, y: Any, x: Any, lengths: Any) -> Gradients:
        spectrum = _pad_to(dy, raw.ConcatV2([shape_of(x)[: -self.rank], lengths], 0))
        signal = raw.Real(self.related_op("IFFT")(spectrum), Tout=self.Treal)
        return _pad_to(signal * cast(raw.Prod(lengths, 0), self.Treal), shape_of(x)), None


@op(*_variants("IRFFT"), traits=Trait.SPECTRAL)
class IRFFT(_RealTransform):
    def gradient(self, dy: Any, y: Any, x: Any, lengths: Any) -> Gradients:
        # Each frequency counts for its mirror image too, unless it is its own.
        frequencies = raw.Range(0, lengths[-1] // 2 + 1, 1)
        uses = raw.SelectV2(raw.Equal(2 * frequencies % lengths[-1], 0), 1, 2)
        weights = cast(uses, self.Tcomplex) / cast(raw.Prod(lengths, 0), self.Tcomplex)
        spectrum = self.related_op("RFFT")(dy, lengths, Tcomplex=self.Tcomplex)
        return _pad_to(spectrum * weights, shape_of(x)), None
