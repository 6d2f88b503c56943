"""The address of a window whose corner comes from data."""

from typing import Literal

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import clamp, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property
from tensorlet.executable.driver import FaultCode

Bounds = Literal["check", "wrap", "clamp"]
"""A start out of range is a fault; or counts from the end first, if negative; or is moved in."""


@dataclass(frozen=True)
class Locate:
    """base = origin + sum(start * stride) - offset, in bytes, with each start in 0 to `highest`."""

    axes: int
    index_dtype: DType
    bounds: Bounds

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ("start", "highest", "stride")
        by_axis = (f"{name}{axis}" for axis in range(self.axes) for name in names)
        return ("origin", "offset", "base", "fault", *by_axis)

    def emit(self, k: Emitter) -> None:
        address = k.integer("origin") - k.integer("offset")
        for axis in range(self.axes):
            start = k.pointer(f"start{axis}", self.index_dtype).load().cast(dtypes.int64)
            highest = k.integer(f"highest{axis}")
            if self.bounds == "wrap":
                start = select(start < 0, start + highest + 1, start)
            inside = clamp(start, 0, highest)
            if self.bounds != "clamp":
                with k.when(inside.differs(start)):
                    k.pointer("fault", dtypes.int64)[0] = FaultCode.INDEX
            address = address + inside * k.integer(f"stride{axis}")
        k.pointer("base", dtypes.int64)[0] = address
