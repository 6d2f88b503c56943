"""The maximum pools whose window and strides are inputs, and not attrs."""

from typing import Any

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.nn.borrowing import rules_of


class WindowFromInputs(Op):
    """Defers to the op of the same name without `V2`; `ksize` and `strides` are the last inputs."""

    widens = True

    padding: str
    data_format: str

    def __post_init__(self) -> None:
        self.fixed_type = self.op_type.removesuffix("V2")
        self.layout = {"padding": self.padding, "data_format": self.data_format}

    def fixed(self, ksize: Dims, strides: Dims) -> Op:
        return rules_of(self.fixed_type, ksize=ksize, strides=strides, **self.layout)

    def infer(self, *inputs: Spec) -> Shape:
        *tensors, ksize, strides = inputs
        window, steps = ksize.items(), strides.items()
        if shapes.is_static(window) and shapes.is_static(steps):
            return self.fixed(window, steps).infer(*tensors)
        return self.shape_for_any_window(*tensors)

    def shape_for_any_window(self, *tensors: Spec) -> Shape:
        return (tensors[0].require_rank(4)[0], None, None, None)

    def run(self, *inputs: Array) -> Array:
        *tensors, ksize, strides = inputs
        rules = self.fixed(tuple(ksize.ravel().tolist()), tuple(strides.ravel().tolist()))
        return rules.run(*tensors)

    def decompose(self, *inputs: Any) -> Any:
        *tensors, ksize, strides = inputs
        if ksize.spec.value is None or strides.spec.value is None:
            return None
        attrs = {"ksize": ksize.spec.items(), "strides": strides.spec.items()}
        return getattr(raw, self.fixed_type)(*tensors, **attrs, **self.layout)


@op("MaxPoolV2", traits=Trait.HEAVY)
class MaxPoolV2(WindowFromInputs):
    def gradient(self, dy: Any, y: Any, x: Any, ksize: Any, strides: Any) -> Gradients:
        return raw.MaxPoolGradV2(x, y, dy, ksize, strides, **self.layout), None, None


@op("MaxPoolGradGradV2", traits=Trait.HEAVY)
class MaxPoolGradGradV2(WindowFromInputs):
    transpose_type = "MaxPoolGradV2"

    def gradient(self, seed: Any, result: Any, x: Any, y: Any, dy: Any, *window: Any) -> Gradients:
        return (
            lambda: raw.ZerosLike(x),
            lambda: raw.ZerosLike(y),
            lambda: getattr(raw, self.transpose_type)(x, y, seed, *window, **self.layout),
            None,
            None,
        )


@op("MaxPoolGradV2", traits=Trait.HEAVY)
class MaxPoolGradV2(MaxPoolGradGradV2):
    transpose_type = "MaxPoolGradGradV2"

    def shape_for_any_window(self, *tensors: Spec) -> Shape:
        return tensors[0].require_rank(4)
