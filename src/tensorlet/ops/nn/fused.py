"""The ops that graph optimisers leave in place of a product and the steps around it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import cast
from tensorlet.ops.nn.batch_norm import FusedBatchNorm
from tensorlet.ops.nn.bias import PerChannel
from tensorlet.ops.nn.borrowing import rules_of
from tensorlet.ops.nn.gelu import gelu

_ARGUMENTS = {"BiasAdd": 1, "FusedBatchNorm": 4, "Add": 1}
"""The steps that take arguments, and how many."""
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")
_GELUS = ("GeluApproximate", "GeluExact")


def _apply_to_arrays(op_type: str, *inputs: Any, **attrs: Any) -> Array:
    return rules_of(op_type, **attrs).run(*inputs)


def _apply_with_ops(op_type: str, *inputs: Any, **attrs: Any) -> Any:
    return getattr(raw, op_type)(*inputs, **attrs)


class FusedProduct(PerChannel):
    """A product, then each of `fused_ops` in turn; they take their arguments from one list."""

    widens = True
    product_attrs: tuple[str, ...]

    fused_ops: tuple[bytes, ...]
    num_args: int
    epsilon: float
    leakyrelu_alpha: float

    def __post_init__(self) -> None:
        self.steps = [name.decode(errors="replace") for name in self.fused_ops]
        if not self.steps:
            raise InvalidArgumentError("fused_ops is empty")
        if not set(self.steps) <= {*_ARGUMENTS, *_ACTIVATIONS, *_GELUS}:
            raise UnimplementedError(f"the fusion {self.steps} is not supported")
        needed = sum(_ARGUMENTS.get(step, 0) for step in self.steps)
        if needed != self.num_args:
            raise InvalidArgumentError(f"{self.steps} take {needed} arguments, not {self.num_args}")
        self.product_type = self.op_type.removeprefix("_Fused")
        self.attrs = {name: getattr(self, name) for name in self.product_attrs}
        self.product = rules_of(self.product_type, **self.attrs)

    def infer(self, x: Spec, weights: Spec, arguments: list[Spec], *host: list[Spec]) -> Shape:
        if not x.dtype.is_floating or any(host):
            raise UnimplementedError("only the floating-point form is supported")
        shape = self.product.infer(x, weights)
        takers = [step for step in self.steps for _ in range(_ARGUMENTS.get(step, 0))]
        for step, argument in zip(takers, arguments, strict=True):
            expected = shape if step == "Add" else (shape[self.channel_axis],)
            shapes.merge(argument.shape, expected, f"the shapes given to and expected by {step}")
        return shape

    def run(self, x: Array, weights: Array, arguments: list[Array], *host: list[Array]) -> Array:
        y = self.product.run(x, weights)
        return self._finish(_apply_to_arrays, self.spread, y, arguments)

    def decompose(self, x: Any, weights: Any, arguments: list[Any], *host: list[Any]) -> Any:
        y = _apply_with_ops(self.product_type, x, weights, **self.attrs)
        arguments = [cast(argument, x.dtype) for argument in arguments]
        return self._finish(_apply_with_ops, self.spread_with_ops, y, arguments)

    def _finish(self, apply: Any, spread: Any, y: Any, arguments: Sequence[Any]) -> Any:
        rank, remaining = len(y.shape), iter(arguments)
        for step in self.steps:
            taken = [next(remaining) for _ in range(_ARGUMENTS.get(step, 0))]
            match step:
                case "BiasAdd":
                    y = y + spread(taken[0], rank)
                case "Add":
                    y = y + taken[0]
                case "FusedBatchNorm":
                    scale, offset, mean, variance = taken
                    factor = scale * apply("Rsqrt", variance + self.epsilon)
                    y = y * spread(factor, rank) + spread(offset - mean * factor, rank)
                case "LeakyRelu":
                    y = apply(step, y, alpha=self.leakyrelu_alpha)
                case "GeluExact" | "GeluApproximate":
                    tanh, erfc = partial(apply, "Tanh"), partial(apply, "Erfc")
                    y = gelu(y, tanh, erfc, step == "GeluApproximate")
                case _:
                    y = apply(step, y)
        return y


@op("_FusedMatMul", traits=Trait.HEAVY)
class FusedMatMul(FusedProduct):
    product_attrs = ("transpose_a", "transpose_b")

    transpose_a: bool
    transpose_b: bool


@op("_FusedDepthwiseConv2dNative")
class FusedConvolution(FusedProduct):
    product_attrs: tuple[str, ...] = ("strides", "padding", "dilations", "data_format")

    strides: tuple[int, ...]
    padding: str
    dilations: tuple[int, ...]


@op("_FusedConv2D", traits=Trait.HEAVY)
class FusedConv2D(FusedConvolution):
    ignored = ("use_cudnn_on_gpu",)
    product_attrs = (*FusedConvolution.product_attrs, "explicit_paddings")

    explicit_paddings: tuple[int, ...]
    filter_format: str

    def __post_init__(self) -> None:
        if self.filter_format != "HWIO":
            raise UnimplementedError(f"filter_format {self.filter_format!r} is for cuDNN only")
        super().__post_init__()


@op("_FusedConv3D", traits=Trait.HEAVY)
class FusedConv3D(FusedConvolution):
    padding_list: tuple[int, ...]

    def __post_init__(self) -> None:
        if any(self.padding_list):
            raise UnimplementedError("attr 'padding_list' is for oneDNN only")
        super().__post_init__()


@op("_FusedBatchNormEx")
class FusedBatchNormEx(FusedBatchNorm):
    """Adds the side inputs to the result, and then applies the activation."""

    activation_mode: bytes

    def __post_init__(self) -> None:
        super().__post_init__()
        self.activation = self.activation_mode.decode(errors="replace")
        if self.activation not in ("Identity", "Relu"):
            raise InvalidArgumentError(f"activation_mode cannot be {self.activation!r}")

    def infer(self, *inputs: Any) -> list[Shape]:
        for side in inputs[5]:
            shapes.merge(inputs[0].shape, side.shape, "the shapes of the input and a side input")
        return super().infer(*inputs[:5])

    def run(self, *inputs: Any) -> list[Array]:
        y, *statistics = super().run(*inputs[:5])
        return [_apply_to_arrays(self.activation, sum(inputs[5], y)), *statistics]

    def decompose(self, *inputs: Any) -> Any:
        results = super().decompose(*inputs[:5])
        if results is None:
            return None
        return [_apply_with_ops(self.activation, sum(inputs[5], results[0])), *results[1:]]

    def gradient(self, *arguments: Any) -> Any:
        raise UnimplementedError("it has no gradient; differentiate the graph before it is fused")


@op("FusedPadConv2D", traits=Trait.HEAVY)
class FusedPadConv2D(Op):
    """MirrorPad, then Conv2D."""

    widens = True

    mode: str
    strides: tuple[int, ...]
    padding: str

    def __post_init__(self) -> None:
        self.pad = rules_of("MirrorPad", mode=self.mode)
        self.convolution = rules_of("Conv2D", strides=self.strides, padding=self.padding)

    def infer(self, x: Spec, paddings: Spec, filter: Spec) -> Shape:
        return self.convolution.infer(Spec(x.dtype, self.pad.infer(x, paddings)), filter)

    def run(self, x: Array, paddings: Array, filter: Array) -> Array:
        return self.convolution.run(self.pad.run(x, paddings), filter)

    def decompose(self, x: Any, paddings: Any, filter: Any) -> Any:
        padded = raw.MirrorPad(x, paddings, mode=self.mode)
        return raw.Conv2D(padded, filter, strides=self.strides, padding=self.padding)


@op("FusedResizeAndPadConv2D", traits=Trait.HEAVY)
class FusedResizeAndPadConv2D(FusedPadConv2D):
    """ResizeBilinear, then MirrorPad, then Conv2D."""

    resize_align_corners: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.resize = rules_of("ResizeBilinear", align_corners=self.resize_align_corners)

    def infer(self, x: Spec, size: Spec, *rest: Spec) -> Shape:
        return super().infer(Spec(x.dtype, self.resize.infer(x, size)), *rest)

    def run(self, x: Array, size: Array, *rest: Array) -> Array:
        return super().run(np.asarray(self.resize.run(x, size), x.dtype), *rest)

    def decompose(self, x: Any, size: Any, *rest: Any) -> Any:
        resized = raw.ResizeBilinear(x, size, align_corners=self.resize_align_corners)
        return super().decompose(cast(resized, x.dtype), *rest)
