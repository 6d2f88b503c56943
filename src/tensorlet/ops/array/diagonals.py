"""Ops that build, read and replace the diagonals of matrices."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import zeros
from tensorlet.ops.gradient_support import Gradients

Band = tuple[int, int]
"""The lowest and the highest diagonal; 0 is the main one, and those above it are positive."""


@op("Diag")
class Diag(Op):
    def infer(self, diagonal: Spec) -> Shape:
        dims = diagonal.require_min_rank(1)
        return None if dims is None else dims * 2

    def run(self, diagonal: Array) -> Array:
        return np.diag(diagonal.ravel()).reshape(diagonal.shape * 2)

    def gradient(self, dy: Any, y: Any, diagonal: Any) -> Gradients:
        return (raw.DiagPart(dy),)


@op("DiagPart")
class DiagPart(Op):
    def infer(self, x: Spec) -> Shape:
        dims = x.shape
        if dims is None:
            return None
        half = len(dims) // 2
        return shapes.merge(dims[:half], dims[half:], "the two halves of the input's shape")

    def run(self, x: Array) -> Array:
        shape = x.shape[: x.ndim // 2]
        count = int(np.prod(shape))
        return x.reshape(count, count).diagonal().reshape(shape)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Diag(dy),)


def _band(k: Array | None) -> Band:
    if k is None:
        return 0, 0
    items = k.ravel().tolist()
    if k.ndim > 1 or len(items) not in (1, 2) or items[0] > items[-1]:
        raise InvalidArgumentError(f"k must be one diagonal, or a low and a high one: {k.tolist()}")
    return items[0], items[-1]


def _known_band(k: Spec | None) -> Band | None:
    if k is None:
        return 0, 0
    return None if k.value is None else _band(k.value)


def _packed_shape(matrices: Dims, band: Band) -> Dims:
    """The shape that holds a band of these matrices, one diagonal to a row."""
    *batch, rows, columns = matrices
    low, high = band
    longest = None
    if rows is not None and columns is not None:
        if any(k and not -rows < k < columns for k in band):
            raise InvalidArgumentError(f"k = {list(band)} is outside a {rows}x{columns} matrix")
        longest = min(rows + min(high, 0), columns - max(low, 0))
    return (*batch, longest) if low == high else (*batch, high - low + 1, longest)


def _matrix_size(longest: Dim, band: Band, rows: Dim, columns: Dim) -> Dims:
    """The rows and columns, of which -1 stands for the least that the band needs."""
    if longest is None or rows is None or columns is None:
        return tuple(None if dim == -1 else dim for dim in (rows, columns))
    least_rows, least_columns = longest - min(band[1], 0), longest + max(band[0], 0)
    if rows == columns == -1:
        return (max(least_rows, least_columns),) * 2
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    if min(rows - least_rows, columns - least_columns) != 0:
        raise InvalidArgumentError(
            f"diagonals {list(band)} of length {longest} do not fit a {rows}x{columns} matrix"
        )
    return rows, columns


class _BandOp(Op):
    align: str = "LEFT_LEFT"
    """Where short diagonals lie in their rows: first those above the main one, then those below."""

    def places(self, rows: int, columns: int, band: Band, longest: int) -> tuple[Any, Any]:
        """The index of the band's elements in the packed form, and in the matrices."""
        low, high = band
        if low == high:
            step = np.arange(min(longest, rows + min(low, 0), columns - max(low, 0)))
            if len(step) == longest:
                return (..., step), (..., step - min(low, 0), step + max(low, 0))
        k = np.arange(high, low - 1, -1)
        lengths = np.minimum(rows + np.minimum(k, 0), columns - np.maximum(k, 0))
        is_left = np.where(k >= 0, self.align.startswith("LEFT"), self.align.endswith("LEFT"))
        offsets = np.where(is_left, 0, longest - lengths)
        which, step = np.nonzero(np.arange(longest) < lengths[:, None])
        packed = (..., step) if low == high else (..., which, step + offsets[which])
        return packed, (..., step - np.minimum(k, 0)[which], step + np.maximum(k, 0)[which])

    def with_band(self, matrices: Array, diagonals: Array, band: Band) -> Array:
        """Writes into `matrices`."""
        rows, columns = matrices.shape[-2:]
        if matrices.size:
            packed, spread = self.places(rows, columns, band, diagonals.shape[-1])
            matrices[spread] = diagonals[packed]
        return matrices

    def band_of(self, x: Any, k: Any) -> Any:
        return raw.MatrixDiagPartV3(x, 0 if k is None else k, 0, align=self.align)

    def set_band(self, x: Any, diagonals: Any, k: Any) -> Any:
        return raw.MatrixSetDiagV3(x, diagonals, 0 if k is None else k, align=self.align)


def _filled(shape: Any, like: Array, padding: Array | None) -> Array:
    if padding is None:
        return zeros(shape, like.dtype)
    return np.full(shape, padding.reshape(()), like.dtype)


@op("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "BatchMatrixDiag")
class MatrixDiag(_BandOp):
    """After the diagonals, the later versions take k, num_rows, num_cols and padding_value."""

    def infer(self, diagonals: Spec, k: Spec | None = None, *rest: Spec) -> Shape:
        size = [-1, -1]
        for i, (scalar, what) in enumerate(zip(rest, ("num_rows", "num_cols", "padding_value"))):
            scalar.require_rank(0, what)
            if i < len(size):
                size[i] = scalar.item()
        band = _known_band(k)
        dims = diagonals.require_min_rank(1 if band is None or band[0] == band[1] else 2)
        return None if band is None or dims is None else self._shape(dims, band, *size)

    def _shape(self, dims: Dims, band: Band, rows: Dim = -1, columns: Dim = -1) -> Dims:
        *batch, longest = dims
        if band[0] != band[1]:
            shapes.merge_dims(batch.pop(), band[1] - band[0] + 1, "the diagonals given and named")
        return (*batch, *_matrix_size(longest, band, rows, columns))

    def run(self, diagonals: Array, k: Array | None = None, *rest: Array) -> Array:
        band = _band(k)
        shape = self._shape(diagonals.shape, band, *(dim.item() for dim in rest[:2]))
        return self.with_band(_filled(shape, diagonals, rest[2] if rest else None), diagonals, band)

    def gradient(self, dy: Any, y: Any, diagonals: Any, *rest: Any) -> Gradients:
        return self.band_of(dy, rest[0] if rest else None), *[None] * len(rest)


@op("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", "BatchMatrixDiagPart")
class MatrixDiagPart(_BandOp):
    def infer(self, x: Spec, k: Spec | None = None, padding: Spec | None = None) -> Shape:
        if padding is not None:
            padding.require_rank(0, "padding_value")
        band, dims = _known_band(k), x.require_min_rank(2)
        return None if band is None or dims is None else _packed_shape(dims, band)

    def run(self, x: Array, k: Array | None = None, padding: Array | None = None) -> Array:
        band = _band(k)
        y = _filled(_packed_shape(x.shape, band), x, padding)
        packed, spread = self.places(x.shape[-2], x.shape[-1], band, y.shape[-1])
        y[packed] = x[spread]
        return y

    def gradient(self, dy: Any, y: Any, x: Any, *rest: Any) -> Gradients:
        return self.set_band(raw.ZerosLike(x), dy, rest[0] if rest else None), *[None] * len(rest)


@op("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "BatchMatrixSetDiag")
class MatrixSetDiag(_BandOp):
    def infer(self, x: Spec, diagonals: Spec, k: Spec | None = None) -> Shape:
        band, dims = _known_band(k), x.require_min_rank(2)
        if band is not None and dims is not None:
            packed = _packed_shape(dims, band)
            shapes.merge(packed, diagonals.shape, "the shapes of the band and of its new value")
        return dims

    def run(self, x: Array, diagonals: Array, k: Array | None = None) -> Array:
        return self.with_band(x.copy(), diagonals, _band(k))

    def gradient(self, dy: Any, y: Any, x: Any, diagonals: Any, k: Any = None) -> Gradients:
        gradients = (
            lambda: self.set_band(dy, raw.ZerosLike(diagonals), k),
            lambda: self.band_of(dy, k),
        )
        return gradients if k is None else (*gradients, None)


def _band_mask(rows: int, columns: int, below: int, above: int) -> Array:
    k = np.arange(columns) - np.arange(rows)[:, None]
    return ((below < 0) | (-k <= below)) & ((above < 0) | (k <= above))


@op("MatrixBandPart", "BatchMatrixBandPart", traits=Trait.BULK)
class MatrixBandPart(Op):
    def infer(self, x: Spec, below: Spec, above: Spec) -> Shape:
        dims = x.require_min_rank(2)
        for axis, count, what in ((-2, below, "num_lower"), (-1, above, "num_upper")):
            count.require_rank(0, what)
            length = x.dim(axis)
            if length is not None and (count.item() or 0) > length:
                raise InvalidArgumentError(f"{what} must be at most {length}: {count.item()}")
        return dims

    def run(self, x: Array, below: Array, above: Array) -> Array:
        mask = _band_mask(x.shape[-2], x.shape[-1], below.item(), above.item())
        return np.where(mask, x, zeros((), x.dtype))

    def gradient(self, dy: Any, y: Any, x: Any, below: Any, above: Any) -> Gradients:
        return raw.MatrixBandPart(dy, below, above), None, None

    def decompose(self, x: Any, below: Any, above: Any) -> Any:
        if below.spec.value is None or above.spec.value is None or not x.dtype.is_floating:
            return None
        rows, columns = (raw.Range(0, x.spec.dim(axis), 1) for axis in (-2, -1))
        offsets = raw.Sub(columns, raw.ExpandDims(rows, 1))
        for count, outwards in (
            (below.spec.item(), raw.Neg(offsets)),
            (above.spec.item(), offsets),
        ):
            x = x if count < 0 else raw.SelectV2(raw.LessEqual(outwards, count), x, 0)
        return x
