"""How far two results are apart, and the first node at which they part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.cli.opened import Entry, Feed
from tensorlet.cli.ports import Port, describe
from tensorlet.core.errors import Error
from tensorlet.core.spec import Array
from tensorlet.formats.tflite.model import LiteFile
from tensorlet.graph.body import ENTERS, EXITS, NEXT_ITERATIONS
from tensorlet.graph.operation import Operation
from tensorlet.passes.guards import MERGES, SWITCHES

_HALF_PRECISION_TOLERANCE = 1e-2
_LEAST_SCALE = 0.01
"""A result that cancels to nearly nothing keeps the rounding errors of its terms."""


@dataclass(frozen=True)
class Difference:
    agrees: bool
    description: str


def difference(found: Any, wanted: Any, tolerance: float, port: Port) -> Difference:
    """Floats may differ by `tolerance` times their scale, and quantised values by one step."""
    if isinstance(found, tuple):
        parts = [difference(*pair, tolerance, port) for pair in zip(found, wanted, strict=True)]
        return min(reversed(parts), key=lambda part: part.agrees)
    if describe(found) != describe(wanted):
        return Difference(False, f"{describe(found)} against {describe(wanted)}")
    if np.array_equal(found, wanted, equal_nan=found.dtype.kind in "fc"):
        return Difference(True, "identical")
    if found.dtype.kind in "iu" and port.quantization is not None:
        steps = np.abs(found.astype(np.int64) - wanted).max()
        return Difference(bool(steps <= 1), f"largest difference {steps} in quantised steps")
    if found.dtype.kind in "iubO":
        return Difference(False, f"{np.sum(found != wanted):,} of {found.size:,} values differ")
    if found.dtype.itemsize <= 2:
        tolerance = max(tolerance, _HALF_PRECISION_TOLERANCE)
    wide = np.complex128 if found.dtype.kind == "c" else np.float64
    return _float_difference(found.astype(wide), wanted.astype(wide), tolerance)


def _float_difference(found: Array, wanted: Array, tolerance: float) -> Difference:
    finite = np.isfinite(found) & np.isfinite(wanted)
    if not np.array_equal(found[~finite], wanted[~finite], equal_nan=True):
        return Difference(False, "the NaNs or infinities differ")
    errors, sizes = np.abs(found[finite] - wanted[finite]), np.abs(wanted[finite])
    scale = sizes.max(initial=0)
    agrees = bool((errors <= tolerance * np.maximum(scale + sizes, _LEAST_SCALE)).all())
    largest = errors.max(initial=0)
    return Difference(agrees, f"largest difference {largest:.2g} in values up to {scale:.3g}")


def inner_tensors(entry: Entry, feed: Feed) -> dict[str, str]:
    """The names of the tensors that a run computes, in order, each with its op's type."""
    if entry.opened.lite_file is not None:
        return _lite_tensors(entry.opened.lite_file, entry.signature)
    if entry.opened.keras is not None:
        layers = entry.opened.keras.layers
        return {x.name: x.class_name for x in layers if len(x.calls) == 1 and x.inbound}
    nodes = entry.needed_nodes([entry.port(key) for key in feed])
    conditional = _conditional(nodes)
    return {
        output.name: op.type
        for op in nodes
        for output in op.outputs[:1]
        if op.inputs and op not in conditional and output.dtype.kind != "handle"
        if not output.is_ref and output.dtype.kind != "quantized"
    }


def _lite_tensors(file: LiteFile, signature: str | None) -> dict[str, str]:
    subgraph = file.subgraphs[file.signatures[signature].subgraph if signature else 0]
    written = ((subgraph.tensors[y], op) for op in subgraph.operators for y in op.outputs[:1])
    return {y.name: op.name for y, op in written if y.name and y.dtype.kind != "handle"}


def _conditional(nodes: Sequence[Operation]) -> set[Operation]:
    """The nodes of TensorFlow 1's branches and loops, which a run cannot return."""
    pending = [op for op in nodes if op.type in SWITCHES or op.type in ENTERS]
    inside = set(pending)
    for op in pending:
        for user in (*(use.op for y in op.outputs for use in y.consumers), *op.control_outputs):
            is_loop_head = any(x.op.type in NEXT_ITERATIONS for x in user.inputs)
            leaves = user.type in EXITS or (user.type in MERGES and not is_loop_head)
            if user not in inside and not leaves:
                inside.add(user)
                pending.append(user)
    return inside


def with_outputs(entry: Entry, names: Sequence[str]) -> Entry:
    """The entry, for those of the named tensors that its model can give."""
    ports = {}
    for name in names:
        try:
            ports[name] = entry.port(name, "outputs")
        except Error:
            continue
    return Entry(entry.opened, entry.signature, entry.inputs, ports)


def first_difference(
    entry: Entry, found: Mapping[str, Any], wanted: Mapping[str, Any], tolerance: float
) -> tuple[str, Difference] | None:
    for name, port in entry.outputs.items():
        if name in wanted:
            gap = difference(found[name], wanted[name], tolerance, port)
            if not gap.agrees:
                return name, gap
    return None
