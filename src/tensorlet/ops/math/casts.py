"""Changes of dtype, and the parts of complex numbers."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, cast, unbroadcast
from tensorlet.ops.math.elementwise import Unary


def _is_inexact(dtype: DType) -> bool:
    return dtype.is_floating or dtype.is_complex


def _mantissa_bits(dtype: DType) -> int:
    if dtype.real_dtype.dtype.kind == "f" and dtype.size > 1:
        return int(np.finfo(dtype.real_dtype.dtype).nmant)
    import ml_dtypes

    return int(ml_dtypes.finfo(dtype.dtype).nmant)


def _clear_low_bits(x: Array, count: int) -> Array:
    if x.dtype.kind == "c":
        return _complex(_clear_low_bits(x.real, count), _clear_low_bits(x.imag, count))
    bits = x.view(f"u{x.itemsize}")
    return np.where(np.isnan(x), x, np.asarray(bits >> count << count).view(x.dtype))


def _complex(real: Array, imag: Array) -> Array:
    # `real + 1j * imag` would turn an infinite imaginary part into a NaN real one.
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), f"c{2 * real.itemsize}")
    result.real, result.imag = real, imag
    return result


@op("Cast", "_HostCast")
class Cast(Op):
    SrcT: DType
    DstT: DType
    Truncate: bool

    def infer(self, x: Spec) -> Shape | Spec:
        if self.SrcT is self.DstT:
            return x
        if x.partial is not None and self.DstT.is_integer:
            return Spec.of_items(self.DstT, x.partial, scalar=x.shape == ())
        return x.shape

    def run(self, x: Array) -> Array:
        source, target = self.SrcT, self.DstT
        if source is target:
            return x
        if not (source.size and target.size):
            raise UnimplementedError(f"there is no cast from {source.name} to {target.name}")
        always_rounds = target is dtypes.bfloat16 and source is not dtypes.float32
        if self.Truncate and _is_inexact(source) and _is_inexact(target) and not always_rounds:
            dropped = _mantissa_bits(source) - _mantissa_bits(target)
            x = _clear_low_bits(x, dropped) if dropped > 0 else x
        if source.is_complex and not target.is_complex:
            x = x.real
        if not np.can_cast(x.dtype, target.dtype, "unsafe"):
            x = x.astype(np.float32)  # The narrowest types do not all know of each other.
        return x.astype(target.dtype, copy=False)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        is_smooth = _is_inexact(self.SrcT) and _is_inexact(self.DstT)
        return (cast(dy, self.SrcT) if is_smooth else None,)


@private_op("_RoundTo", inputs=["x: float32"], outputs=["y: float32"], attrs=["dtype: type"])
class RoundTo(Op):
    """The nearest numbers that a narrower dtype has."""

    dtype: DType

    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, x: Array) -> Array:
        return x.astype(self.dtype.dtype).astype(np.float32)


@op("Complex")
class Complex(Op):
    def infer(self, real: Spec, imag: Spec) -> Shape:
        return shapes.broadcast(real.shape, imag.shape)

    def run(self, real: Array, imag: Array) -> Array:
        return _complex(real, imag)

    def gradient(self, dy: Any, y: Any, real: Any, imag: Any) -> Gradients:
        return (
            lambda: unbroadcast(raw.Real(dy, Tout=real.dtype), real, imag),
            lambda: unbroadcast(raw.Imag(dy, Tout=real.dtype), imag, real),
        )


@op("Real")
class Real(Unary):
    def run(self, x: Array) -> Array:
        return x.real

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Complex(dy, 0, Tout=x.dtype),)


@op("Imag")
class Imag(Unary):
    def run(self, x: Array) -> Array:
        return x.imag

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Complex(0, dy, Tout=x.dtype),)


@op("ComplexAbs")
class ComplexAbs(Unary):
    def run(self, x: Array) -> Array:
        return np.abs(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        # Part by part, since a complex division is slow.
        parts = (raw.DivNoNan(dy * part(x, Tout=y.dtype), y) for part in (raw.Real, raw.Imag))
        return (raw.Complex(*parts, Tout=x.dtype),)


@op("Angle")
class Angle(Unary):
    def run(self, x: Array) -> Array:
        return np.angle(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Complex(0, dy, Tout=x.dtype) / raw.Conj(x),)


@op("Conj")
class Conj(Unary):
    def run(self, x: Array) -> Array:
        if not self.T.is_complex:
            raise UnimplementedError(f"there is no conjugate of a {self.T.name}")
        return np.conj(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Conj(dy),)
