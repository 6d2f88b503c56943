"""Convolutions: plain, transposed, depthwise, separable, and without shared weights."""

import itertools
from typing import Any

import numpy as np

from tensorlet import linalg, nn
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.layer import layer
from tensorlet.models.keras.layers.dense import Affine
from tensorlet.models.keras.layers.spatial import (
    Spatial,
    channels_first,
    convolve,
    pad_spatially,
)
from tensorlet.ops.gradient_support import cast, dim_of


@layer("Conv1D", "Conv2D", "Conv3D")
class Conv(Affine, Spatial):
    filters: Any = None
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    dilation_rate: Any = 1
    groups: int = 1
    ignored = ("rank",)

    def prepare(self) -> None:
        super().prepare()
        self.require_choice("padding", "valid", "same", "causal", "full")

    def call(self, x: Any) -> Any:
        # An activation such as softmax sees the axes in the layer's own order.
        return self.activate(super().call(cast(x, self.dtype)))

    def transform(self, x: Any) -> Any:
        channels = x.spec.dim(-1)
        shape = [*self.per_axis("kernel_size"), channels and channels // self.groups, self.filters]
        strides, rates = self.per_axis("strides"), self.per_axis("dilation_rate")
        kernel = self.weight("kernel", shape)
        return self.with_bias(convolve(self, x, kernel, strides, self.padding, rates))


@layer("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")
class ConvTranspose(Conv):
    output_padding: Any = None
    output_shape: Any = None
    """Keras 1 stores the size of the result."""

    def transform(self, x: Any) -> Any:
        kernel = self.weight(
            "kernel", [*self.per_axis("kernel_size"), self.filters, x.spec.dim(-1)]
        )
        strides, rates = self.per_axis("strides"), self.per_axis("dilation_rate")
        shape = [dim_of(x, 0), *self._output_lengths(x), self.filters]
        if self.padding == "same" and self.writer.is_theano:
            return self.with_bias(self._as_theano(x, kernel, shape))
        if self.rank == 1:
            x, kernel = raw.ExpandDims(x, 1), raw.ExpandDims(kernel, 0)
            strides, rates = [1, *strides], [1, *rates]
            shape.insert(1, 1)
        y = _transposed(x, kernel, shape, strides, self.padding.upper(), rates)
        return self.with_bias(raw.Squeeze(y, squeeze_dims=[1]) if self.rank == 1 else y)

    def _extents(self) -> list[int]:
        pairs = zip(self.per_axis("kernel_size"), self.per_axis("dilation_rate"))
        return [(size - 1) * rate + 1 for size, rate in pairs]

    def _output_lengths(self, x: Any) -> list[Any]:
        if self.output_shape is not None:
            is_first = self.data_format == "channels_first"
            return self.output_shape[-self.rank :] if is_first else self.output_shape[-3:-1]
        result = []
        for axis, (stride, extent) in enumerate(zip(self.per_axis("strides"), self._extents())):
            if self.output_padding is None:
                last = max(extent, stride) if self.padding == "valid" else stride
            else:
                last = extent if self.padding == "valid" else extent % 2
                last += self.per_axis("output_padding")[axis]
            result.append((dim_of(x, axis + 1) - 1) * stride + last)
        return result

    def _as_theano(self, x: Any, kernel: Any, shape: list[Any]) -> Any:
        """Theano pads by half of the window on both sides."""
        margins = [extent // 2 for extent in self._extents()]
        sizes = shape[1:-1]
        wider = [shape[0], *(n + 2 * margin for n, margin in zip(sizes, margins)), shape[-1]]
        strides, rates = self.per_axis("strides"), self.per_axis("dilation_rate")
        y = _transposed(x, kernel, wider, strides, "VALID", rates)
        return raw.Slice(y, [0, *margins, 0], shape)


def _transposed(x: Any, kernel: Any, shape: Any, strides: Any, padding: str, rates: Any) -> Any:
    function = raw.Conv2DBackpropInput if x.rank == 4 else raw.Conv3DBackpropInputV2
    return function(
        shape, kernel, x, strides=[1, *strides, 1], padding=padding, dilations=[1, *rates, 1]
    )


@layer("DepthwiseConv1D", "DepthwiseConv2D")
class DepthwiseConv(Conv):
    depth_multiplier: int = 1

    def transform(self, x: Any) -> Any:
        return self.with_bias(self.filter_channels(x, "kernel"))

    def filter_channels(self, x: Any, weight: str) -> Any:
        sizes, padding = self.per_axis("kernel_size"), self.padding
        kernel = self.weight(weight, [*sizes, x.spec.dim(-1), self.depth_multiplier])
        strides, rates = self.per_axis("strides"), self.per_axis("dilation_rate")
        reaches = [(size - 1) * rate for size, rate in zip(sizes, rates)]
        if padding == "causal":
            x, padding = pad_spatially(x, [(reaches[0], 0)]), "valid"
        elif padding == "same" and self.writer.is_theano:
            x, padding = pad_spatially(x, [(n - n // 2, n // 2) for n in reaches]), "valid"
        if self.rank == 1:
            x, kernel = raw.ExpandDims(x, 1), raw.ExpandDims(kernel, 0)
            strides, rates = strides * 2, [1, *rates]
        y = nn.depthwise_conv2d(x, kernel, strides, padding.upper(), dilations=rates)
        return raw.Squeeze(y, squeeze_dims=[1]) if self.rank == 1 else y


@layer("SeparableConv1D", "SeparableConv2D")
class SeparableConv(DepthwiseConv):
    def kernels(self) -> list[str]:
        return ["depthwise_kernel", "pointwise_kernel"]

    def transform(self, x: Any) -> Any:
        x, ones = self.filter_channels(x, "depthwise_kernel"), [1] * self.rank
        kernel = self.weight("pointwise_kernel", [*ones, x.spec.dim(-1), self.filters])
        return self.with_bias(convolve(self, x, kernel, ones, "valid", ones))


@layer("LocallyConnected1D", "LocallyConnected2D")
class LocallyConnected(Conv):
    """The implementation says how the kernel is stored: by window, in full, or sparse."""

    implementation: int = 1

    def call(self, x: Any) -> Any:
        self.require_choice("implementation", 1, 2, 3)
        shape = x.spec.shape[1:]
        if len(shape) != self.rank + 1 or None in shape:
            raise InvalidArgumentError(f"it needs {self.rank + 1} fixed lengths, not {x.spec}")
        is_first = self.data_format == "channels_first"
        sizes, sources = self._windows(shape)
        flat = raw.Reshape(x, [-1, int(np.prod(shape))])
        patches = raw.GatherV2(flat, np.maximum(sources, 0), 1) * cast(sources >= 0, self.dtype)
        y = linalg.einsum("bpw,pwf->bpf", patches, self._kernel_by_window(sources))
        y = raw.Reshape(y, [-1, *sizes, self.filters])
        y = channels_first(y) if is_first else y
        if self.use_bias:
            # Keras reshapes the bias to the result's shape, whichever way its axes run.
            y += raw.Reshape(self.weight("bias"), lengths(y, "the bias")[1:])
        return self.activate(y)

    def _windows(self, shape: tuple[int, ...]) -> tuple[list[int], Array]:
        """The result's lengths, and the flat input indices that each place reads; -1 is padding."""
        is_first = self.data_format == "channels_first"
        indices = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
        indices = np.moveaxis(indices, 0, -1) if is_first else indices
        window, strides = self.per_axis("kernel_size"), self.per_axis("strides")
        if self.padding == "same":
            margins = [(n // 2, (n - 1) // 2) for n in window]
            indices = np.pad(indices, [*margins, (0, 0)], constant_values=-1)
        starts = [range(0, n - k + 1, s) for n, k, s in zip(indices.shape, window, strides)]
        patches = [
            indices[tuple(slice(start, start + k) for start, k in zip(corner, window))].ravel()
            for corner in itertools.product(*starts)
        ]
        return [len(axis) for axis in starts], np.sort(patches)

    def _kernel_by_window(self, sources: Array) -> Any:
        places, filters = len(sources), self.filters
        if self.implementation == 1:
            return self.weight("kernel", [*sources.shape, filters])
        targets: Array = np.arange(places * filters)
        is_first = self.data_format == "channels_first"
        targets = targets.reshape(filters, places).T if is_first else targets.reshape(places, -1)
        sources, targets = sources[:, :, None].astype(np.int64), targets[:, None, :]
        if self.implementation == 2:
            positions = sources * (places * filters) + targets
        else:
            # The stored weights are in the order of (target, source).
            keys = np.where(sources >= 0, targets * (sources.max() + 1) + sources, -1)
            positions = np.searchsorted(np.sort(keys[keys >= 0]), keys)
        return raw.GatherV2(raw.Reshape(self.weight("kernel"), [-1]), np.maximum(positions, 0), 0)
