"""The contents of a .tflite file, as plain data."""

import math
from dataclasses import field
from typing import Any

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType

ABSENT = -1
"""The tensor index of an optional input that is not given."""


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), with one pair per tensor or per index of `axis`."""

    scales: np.ndarray
    zero_points: np.ndarray
    axis: int = 0


@dataclass(frozen=True)
class BlockQuantization:
    """One scale per block. The scales and zero points are tensors, by index."""

    scales: int
    zero_points: int
    block_size: int
    """The length of a block, which lies along a row of a matrix, if there is no `block_shape`."""
    axis: int = 0
    block_shape: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class SparseLevel:
    """One level of a sparse tensor's tree: dense when it has no `segments`, else compressed."""

    dense_size: int
    segments: np.ndarray | None = None
    indices: np.ndarray | None = None


@dataclass(frozen=True)
class Sparsity:
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    levels: tuple[SparseLevel, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: DType
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    """The shape, with -1 for each axis that is meant to vary."""
    data: memoryview | None = None
    """A constant's bytes, as a view of the file."""
    quantization: Quantization | None = None
    blocks: BlockQuantization | None = None
    sparsity: Sparsity | None = None
    is_variable: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scale(self) -> np.float32:
        """The one scale of the whole tensor; 0 if it has none, or one per channel."""
        if self.quantization is None or self.quantization.scales.size != 1:
            return np.float32(0)
        return self.quantization.scales[0]

    @property
    def zero_point(self) -> int:
        if self.quantization is None or self.quantization.scales.size != 1:
            return 0
        return int(self.quantization.zero_points[0])


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    """A builtin's name, such as "CONV_2D", or a custom operator's."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)
    intermediates: tuple[int, ...] = ()
    """Tensors that only carry the quantisation of values inside a fused operator."""
    is_custom: bool = False
    custom_options: bytes = b""
    unknown_options: tuple[int, ...] = ()
    """The slots of options that are set, but newer than the schema that we know."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    tensors: tuple[Tensor, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True, eq=False)
class Signature:
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True, eq=False)
class LiteFile:
    """A whole file. Every index in it is in range."""

    subgraphs: tuple[Subgraph, ...]
    signatures: dict[str, Signature]
    metadata: dict[str, memoryview]
    description: str
    data: memoryview
