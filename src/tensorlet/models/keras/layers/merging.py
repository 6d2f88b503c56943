"""Layers that make one tensor of several."""

import operator
from functools import reduce
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from tensorlet import linalg, math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.shapes import checked_axis
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError, layer
from tensorlet.ops.gradient_support import cast

_OPERATIONS = {
    "Add": operator.add,
    "Average": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Maximum": math.maximum,
    "Minimum": math.minimum,
}


def _listed(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("it takes a list of tensors")
    return list(inputs)


def _each_mask(layer: Layer, mask: Any, inputs: list[Any]) -> list[Any]:
    is_seen = layer.writer.generation < 3 or layer.writer.unites_masks  # Keras 3.0 to 3.3 see none.
    return list(mask) if is_seen and isinstance(mask, list | tuple) else [None] * len(inputs)


@layer(*_OPERATIONS)
class Arithmetic(Layer):
    def call(self, inputs: Any, mask: Any = None) -> Any:
        return _combine(self, self.class_name, _listed(inputs), mask)


def _combine(layer: Layer, kind: str, inputs: list[Any], mask: Any) -> Any:
    masks = _each_mask(layer, mask, inputs)
    dtype = next(x.dtype for x in inputs if hasattr(x, "spec"))
    if any(getattr(x, "dtype", None) is layer.dtype for x in inputs):
        dtype = layer.dtype
    inputs = [layer.translation.graph.convert(cast(x, dtype)) for x in inputs]
    rank = max(x.rank for x in inputs)
    for index, x in enumerate(inputs):
        while 0 < x.rank < rank:
            x = inputs[index] = raw.ExpandDims(x, 1)
    present = [found for found in masks if found is not None]
    if not layer.writer.unites_masks:
        joined = reduce(raw.LogicalAnd, present) if present else None
    else:
        joined = reduce(raw.LogicalOr, present) if len(present) == len(masks) else None
    if present and layer.writer.unites_masks and kind in ("Multiply", "Maximum", "Minimum"):
        y = _skipping_masked(kind, inputs, masks, joined)
    else:
        y = reduce(_OPERATIONS[kind], inputs)
    return layer.translation.with_mask(y / len(inputs) if kind == "Average" else y, joined)


def _skipping_masked(kind: str, inputs: list[Any], masks: list[Any], joined: Any) -> Any:
    masks = [None if mask is None else raw.ExpandDims(mask, -1) for mask in masks]
    if kind == "Multiply":
        factors = [
            x if mask is None else raw.SelectV2(mask, x, 1) for x, mask in zip(inputs, masks)
        ]
        y = reduce(operator.mul, factors)
        return y if joined is None else raw.SelectV2(raw.ExpandDims(joined, -1), y, 0)
    y, has_value = inputs[0], masks[0]
    for x, mask in zip(inputs[1:], masks[1:]):
        x = x if mask is None else raw.SelectV2(mask, x, y)
        y = _OPERATIONS[kind](y if has_value is None else raw.SelectV2(has_value, y, x), x)
        has_value = None if mask is None or has_value is None else raw.LogicalOr(has_value, mask)
    return y


@layer("Concatenate")
class Concatenate(Layer):
    axis: int = -1
    always_stored = ("axis",)

    def call(self, inputs: Any, mask: Any = None) -> Any:
        return _concatenate(self, _listed(inputs), mask, self.axis)


def _concatenate(layer: Layer, inputs: list[Any], mask: Any, axis: int) -> Any:
    masks = _each_mask(layer, mask, inputs)
    if len({x.dtype for x in inputs}) > 1:
        inputs = [cast(x, layer.dtype) for x in inputs]
    y = raw.ConcatV2(inputs, axis) if len(inputs) > 1 else inputs[0]
    if all(found is None for found in masks):
        return y
    columns = [
        cast(raw.OnesLike(x[..., :1]), dtypes.bool)
        if found is None
        else (raw.ExpandDims(found, -1) if found.rank < x.rank else found)
        for x, found in zip(inputs, masks)
    ]
    join = math.reduce_any if layer.writer.unites_masks else math.reduce_all
    joined = raw.ConcatV2(columns, axis) if len(columns) > 1 else columns[0]
    return layer.translation.with_mask(y, join(joined, -1))


@layer("Dot")
class Dot(Layer):
    axes: Any
    normalize: bool = False

    def call(self, inputs: Any) -> Any:
        return batch_dot(inputs, self.axes, self.normalize)


def batch_dot(inputs: Any, axes: Any, normalize: bool = False) -> Any:
    """The product of each pair of items of the batch, summed over one axis of each."""
    x, y = _listed(inputs)
    axes = [axes, axes] if isinstance(axes, int) else axes
    x_axis, y_axis = checked_axis(axes[0], x.rank), checked_axis(axes[1], y.rank)
    if normalize:
        x, y = math.l2_normalize(x, x_axis), math.l2_normalize(y, y_axis)
    left, right = list(ascii_lowercase[: x.rank]), ["a", *ascii_uppercase[1 : y.rank]]
    left[x_axis] = right[y_axis] = "z"
    kept = "".join(left + right[1:]).replace("z", "")
    product = linalg.einsum(f"{''.join(left)},{''.join(right)}->{kept}", x, y)
    return raw.ExpandDims(product, 1) if product.rank == 1 else product


@layer("Merge")
class Merge(Layer):
    """Keras 1 has this one layer for all."""

    mode: Any = "sum"
    concat_axis: int = -1
    dot_axes: Any = -1
    ignored = None

    def prepare(self) -> None:
        if self.config.get("mode_type", "raw") != "raw":
            raise UnsupportedLayerError("its mode is Python code, which is never run")
        self.require_choice("mode", "sum", "mul", "ave", "max", "concat", "dot", "cos")

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if self.mode == "concat":
            return _concatenate(self, _listed(inputs), mask, self.concat_axis)
        if self.mode == "dot":
            return batch_dot(inputs, self.dot_axes)
        if self.mode == "cos":
            x, y = inputs
            norms = batch_dot([x, x], self.dot_axes) * batch_dot([y, y], self.dot_axes)
            cosine = batch_dot(inputs, self.dot_axes) / raw.Maximum(raw.Sqrt(norms), 1e-7)
            return raw.ExpandDims(cosine, 1)
        kind = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}[self.mode]
        return _combine(self, kind, _listed(inputs), mask)
