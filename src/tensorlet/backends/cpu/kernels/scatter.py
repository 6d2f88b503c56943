"""Combines rows into the places that indices from data name."""

from dataclasses import dataclass

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, Value
from tensorlet.backends.cpu.kernels.formula import combine
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.executable.driver import FaultCode


@dataclass(frozen=True)
class ScatterReduce:
    """out[indices[i]] = mode(itself, x[i]), in order. A negative index drops its row."""

    mode: str
    dtype: DType
    index_dtype: DType
    is_scalar: bool

    parameters = (
        *("x", "x_stride", "rows", "length", "indices", "out", "out_stride", "height", "fault"),
    )

    def emit(self, k: Emitter) -> None:
        length, height = k.integer("length"), k.integer("height")
        with k.loop(k.integer("rows"), runs_once=True) as row:
            index = k.pointer("indices", self.index_dtype)[row].cast(dtypes.int64)
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")
            out = k.pointer("out", self.dtype) + index * k.integer("out_stride")

            def update(at: Value, span: Span) -> None:
                pair = [(out + at).load(span), (x + at).load(span)]
                (out + at).store(combine(self.mode, pair), span)

            with k.when((index >= 0) & (index < height)):
                if self.is_scalar:
                    update(k.constant(0), Span(1))
                else:
                    k.sweep(length, update)
            with k.when(index >= height):
                k.pointer("fault", dtypes.int64)[0] = FaultCode.INDEX
