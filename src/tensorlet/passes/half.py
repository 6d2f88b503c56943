"""Computes with 16-bit floats in float32, rounding after each op as a 16-bit result would be.

So a back end only has to convert them, and they exist only where NumPy or the caller reads them.
"""

from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import is_static
from tensorlet.core.traits import Trait
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import has_effect

_FIT_IN_FLOAT32 = (dtypes.float32, dtypes.bool, dtypes.uint8, dtypes.int8, dtypes.int16)


def is_half(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16")


class Widener:
    def __init__(self, max_memory: int) -> None:
        self._most_elements = max_memory // dtypes.float32.size
        self._wide: dict[Output, Output] = {}
        """The same numbers in float32."""

    def rewrite(self, op: Operation) -> Sequence[Output] | None:
        """What stands for the results of a node that reads or gives 16-bit floats."""
        known = [y for y in op.outputs if is_static(y.spec.shape)]
        if not all(map(self._fits, (*op.inputs, *known))):
            return None
        if op.type == "Cast":
            return None if op.attrs["Truncate"] else self._cast(*op.inputs, *op.outputs)
        if op.type == "SquaredDifference":
            return [raw.Square(raw.Sub(*op.inputs))]
        if op.type == "FloorDiv":
            return [raw.Floor(raw.RealDiv(*op.inputs))]
        # What needs no rounding is widened only if an input is wide already.
        is_selecting = op.has(Trait.SELECTING) and any(x in self._wide for x in op.inputs)
        narrow = op.attrs.get("T")
        widens = (
            isinstance(narrow, DType) and is_half(narrow) and getattr(op.rules, "widens", False)
        )
        widens = (widens and not has_effect(op)) or op.has(Trait.ROUNDS_ONCE)
        return self._in_float32(op) if is_selecting or widens else None

    def _fits(self, x: Output) -> bool:
        return is_static(x.spec.shape) and (x.spec.size or 0) <= self._most_elements

    def _cast(self, x: Output, y: Output) -> Sequence[Output] | None:
        if x.dtype in _FIT_IN_FLOAT32:
            self._wide[y] = raw._RoundTo(_as_float32(x), dtype=y.dtype)
        return [self._wide[x]] if x in self._wide and y.dtype is dtypes.float32 else None

    def _in_float32(self, op: Operation) -> Sequence[Output]:
        narrow = op.attrs["T" if "T" in op.attrs else "Tparams"]
        inputs = [_as_float32(x) if x.dtype is narrow else x for x in op.inputs]
        attrs = {name: op.attrs[name] for name in op.signature.attrs}
        attrs = {name: dtypes.float32 if x is narrow else x for name, x in attrs.items()}
        if op.type == "LeakyRelu":
            attrs["alpha"] = float(narrow.dtype.type(attrs["alpha"]))
        grouped = op.signature.group_inputs(inputs, attrs)
        found = list(op.graph.add_operation(op.type, grouped, attrs).outputs)
        if op.type == "MaxPool":  # It gives at least the lowest finite number of its own dtype.
            found = [raw.Maximum(*found, float(narrow.min))]
        for index, (wide, old) in enumerate(zip(found, op.outputs)):
            if old.dtype is narrow:
                found[index] = raw.Cast(wide, DstT=narrow)
                if op.has(Trait.SELECTING):
                    self._wide[found[index]] = wide
        return found


def _as_float32(x: Output) -> Output:
    return x if x.dtype is dtypes.float32 else raw.Cast(x, DstT=dtypes.float32)
