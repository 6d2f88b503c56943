"""Rows picked by indices that come from data."""

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.executable.driver import FaultCode


@dataclass(frozen=True)
class Gather:
    """out[o, i] = table[o, indices[i]]. An index outside the table sets `fault`."""

    dtype: DType
    index_dtype: DType
    width: int | None
    """The length of a short row; None if it is an argument."""

    parameters = (
        *("table", "table_stride", "height", "width", "indices", "count"),
        *("out", "out_stride", "outer", "fault"),
    )

    def emit(self, k: Emitter) -> None:
        width = self.width or k.integer("width")
        indices = k.pointer("indices", self.index_dtype)
        height = k.integer("height").cast(dtypes.uint64)
        with k.loop(k.integer("outer"), runs_once=True) as outer:
            table = k.pointer("table", self.dtype) + outer * k.integer("table_stride")
            out = k.pointer("out", self.dtype) + outer * k.integer("out_stride")
            with k.loop(k.integer("count"), runs_once=True) as place:
                index = indices[place].cast(dtypes.int64)
                is_inside = index.cast(dtypes.uint64) < height
                with k.when(is_inside):
                    source, row = table + index * width, out + place * width
                    k.sweep(
                        width, lambda at, span: (row + at).store((source + at).load(span), span)
                    )
                with k.when(~is_inside):
                    k.pointer("fault", dtypes.int64)[0] = FaultCode.INDEX
