"""A model's inputs and outputs, with all that its file tells about them."""

from dataclasses import dataclass, field

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.formats.tflite.metadata import TensorMetadata
from tensorlet.graph.operation import Output


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point)"""

    scale: float
    zero_point: int

    def to_real(self, stored: Array) -> Array:
        return (stored.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def to_stored(self, real: Array, dtype: DType) -> Array:
        steps = np.rint(real.astype(np.float64) / self.scale) + self.zero_point
        return np.nan_to_num(steps, nan=self.zero_point).clip(dtype.min, dtype.max).astype(dtype)

    def __str__(self) -> str:
        return f"scale {self.scale:.6g}, zero point {self.zero_point}"


@dataclass(frozen=True, eq=False)
class Port:
    key: str
    name: str
    """What the file calls its tensor."""
    dtype: DType
    shape: shapes.Shape
    tensors: tuple[Output, ...]
    layout: str = "dense"
    quantization: Quantization | None = None
    metadata: TensorMetadata = field(default_factory=TensorMetadata)
    lite_place: tuple[int, int] | None = None
    """In a .tflite file, the index of its subgraph and its own."""

    @property
    def has_default(self) -> bool:
        return self.tensors[0].op.type == "PlaceholderWithDefault"

    @property
    def has_class_labels(self) -> bool:
        """Whether the model's own labels name the positions on the last axis."""
        labels = () if self.metadata.labels_values else self.metadata.labels
        return bool(labels) and (self.shape or ())[-1:] == (len(labels),)

    @property
    def aliases(self) -> set[str]:
        """What a file of values may call it."""
        return {self.key, self.key.removesuffix(":0"), self.name}

    @property
    def type(self) -> str:
        layout = "" if self.layout == "dense" else f"{self.layout} "
        return f"{layout}{self.dtype.name}{shapes.describe(self.shape)}"

    def real_values(self, stored: Array) -> Array:
        return stored if self.quantization is None else self.quantization.to_real(stored)


def describe(array: Array) -> str:
    dtype = "string" if array.dtype == object else array.dtype.name
    return f"{dtype}{shapes.describe(array.shape)}"
