"""The int8 and int4 dtype policies of Keras 3.

Weights stay integers in their variables. What is made of them here depends on no input, so it is
precomputed. Sums of products of integers are formed in float32, where they are exact up to 2**24.
"""

import math as scalar_math
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet import math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.spec import Array
from tensorlet.models.keras.activations import clip
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError
from tensorlet.ops.gradient_support import cast

_DEFAULT_QUANTIZER: dict[str, Any] = {"value_range": (-127, 127), "epsilon": 1e-7}


class Quantizable(Layer):
    """A layer whose main weight may be stored as integers, with scales after its other weights."""

    quantization_config: Any = None

    def prepare(self) -> None:
        super().prepare()
        if self.quantization and self.quantization_config:
            self.translation.quantization_configs.append(self.quantization_config)
        quantizer = self._stored_quantizer()
        if quantizer and (quantizer["class_name"], quantizer["config"]["output_dtype"]) != (
            "AbsMaxQuantizer",
            "int8",
        ):
            raise UnsupportedLayerError(f"its inputs are quantised by {quantizer['class_name']}")

    @property
    def is_grouped(self) -> bool:
        """Whether each block of weights has a scale and a zero point of its own."""
        block_size = (self.quantization or "").partition("/")[2]
        if self.quantization_config and self.quantization:
            block_size = self.quantization_config["config"].get("block_size", block_size)
        return int(block_size or 0) > 0

    def scales_of(self, name: str) -> list[str]:
        if self.quantization is None:
            return []
        return [f"{name}_scale", *[f"{name}_zero", "g_idx"] * self.is_grouped]

    def adapt_to(self, values: Sequence[Array]) -> None:
        """Keras does not store the policy of a layer within another, such as attention's."""
        extra = len(values) - len(self.trainable_weights())
        if self.quantization or extra not in (1, 3) or values[0].dtype != "int8":
            return
        self.quantization = "int" if extra == 1 else "int4/1"
        if extra == 1 and self.writer.release >= (3, 13):
            # Whether its inputs are rounded too is a choice, which is made for the whole model.
            first, *others = self.translation.quantization_configs or [None]
            if first is None or any(_rounding(other) != _rounding(first) for other in others):
                raise UnimplementedError(
                    f"Keras has not stored how {self.path!r} is quantised. Export a SavedModel."
                )
            self.quantization_config = first

    def integers(self, name: str, shape: Sequence[int | None], axis: int) -> Any:
        """A weight in its whole shape, which int4 stores in pairs along `axis`."""
        stored, length = self.variables[name], shape[axis]
        if self.quantization == "int8" or (
            self.quantization == "int" and stored.spec.dim(axis) == length
        ):
            return self.weight(name, shape, dtypes.float32)
        halved = [*shape]
        halved[axis] = length and -(-length // 2)
        # The low nibble comes first, and both are signed.
        packed = self.weight(name, halved, dtypes.float32)
        high = raw.Floor(packed / 16)
        low = raw.FloorMod(packed + 8, 16) - 8
        whole = list(packed.spec.shape)
        whole[axis] *= 2
        pairs = raw.Reshape(raw.Pack([low, high], axis=axis % len(shape) + 1), whole)
        return raw.Slice(pairs, [0] * len(shape), [-1 if n is None else n for n in shape])

    def by_groups(self, name: str, codes: Any, axis: int, select: Any = None) -> Any:
        """`select` takes from the scales and zero points the rows that `codes` are of."""
        groups = self.weight("g_idx", dtype=dtypes.int32)
        scale, zero = (self.weight(f"{name}_{part}") for part in ("scale", "zero"))
        scale, zero = (
            raw.GatherV2(select(x) if select else x, groups, axis) for x in (scale, zero)
        )
        return scale * (cast(codes, self.dtype) - zero)

    def quantized_inputs(self, x: Any, axes: Sequence[int], by_default: bool) -> tuple[Any, Any]:
        """The whole numbers, and what `x` was multiplied by; or `x` as it is, and None."""
        if self.quantization_config is None:
            settings = _DEFAULT_QUANTIZER if by_default else None
        else:
            settings = (self._stored_quantizer() or {}).get("config")
        if settings is None:
            return x, None
        low, high = settings["value_range"]
        scale = high / (math.reduce_max(abs(x), axes, keepdims=True) + settings["epsilon"])
        # As in Keras, gradients pass as if nothing were rounded.
        scale = raw.StopGradient(scale)
        scaled = x * scale
        whole = raw.StopGradient(clip(raw.Round(scaled), low, high))
        return whole + (scaled - raw.StopGradient(scaled)), scale

    def contracted(
        self,
        x: Any,
        contract: Callable[[Any, Any], Any],
        shape: Sequence[int | None],
        axes: tuple[Sequence[int], Sequence[int]] = ((-1,), (0,)),
        align: Callable[[Any], Any] = lambda scale: scale,
    ) -> Any:
        """`contract(x, kernel)` for a quantised kernel of this shape.

        Args:
            axes: Those of `x` and those of the kernel that are summed over.
            align: Moves the axes of the inputs' scale to where the result has them.
        """
        if None in shape:
            raise InvalidArgumentError("a quantised layer needs to know the lengths of its input")
        sizes: Any = tuple(shape)
        rows = scalar_math.prod(sizes[axis] for axis in axes[1])
        columns = scalar_math.prod(sizes) // rows
        stored = self.variables["kernel"].spec.shape
        is_whole = self.quantization == "int8" or (self.quantization == "int" and stored == sizes)
        # From Keras 3.14, int4 is a matrix with pairs of columns, and the inputs stay floats.
        is_matrix = not is_whole and stored == (rows, -(-columns // 2))
        if is_matrix and stored == (1, 1):
            is_matrix = self.writer.release >= (3, 14)
        x, divisor = self.quantized_inputs(x, axes[0], by_default=not is_matrix)
        divisor = None if divisor is None else align(divisor)
        if is_matrix:
            codes = self.integers("kernel", [rows, columns], 1)
            if self.is_grouped:
                kernel = self.by_groups("kernel", codes, 0)
            else:
                kernel = cast(codes, self.dtype) / self.weight("kernel_scale", [columns])
            y = contract(x, raw.Reshape(kernel, sizes))
        else:
            codes = self.integers("kernel", sizes, [*axes[1], 0][0])
            y = cast(contract(cast(x, dtypes.float32), codes), self.dtype)
            scale = self.weight("kernel_scale")
            divisor = scale if divisor is None else divisor * scale
        return y if divisor is None else y / divisor

    def _stored_quantizer(self) -> Any:
        return self.quantization_config and self.quantization_config["config"].get(
            "activation_quantizer"
        )


def _rounding(quantization_config: Any) -> Any:
    """How inputs are rounded, without the marks that Keras puts on a shared object."""
    return (quantization_config["config"].get("activation_quantizer") or {}).get("config")
