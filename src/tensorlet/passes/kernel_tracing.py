"""Decomposes an op by running its NumPy kernel on tracers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DeadlineExceededError, Error
from tensorlet.core.lengths import holds_open
from tensorlet.core.registry import NUMPY_FAULTS
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import SMALL
from tensorlet.core.traits import UntraceableError
from tensorlet.graph.body import topological_order
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.half import is_half
from tensorlet.passes.tracer import Tracer
from tensorlet.passes.walk import Walk

_MOST_NODES = 2000


def traced(walk: Walk, op: Operation) -> Sequence[Output] | None:
    """What stands for a new node; None unless the back end takes all that it comes to."""
    tensors = (*op.inputs, *op.outputs)
    if not all(is_static(x.spec.shape) and x.dtype.size for x in tensors):
        return None
    if not all(y.spec.size for y in op.outputs) or all(walk.is_constant(x.op) for x in op.inputs):
        return None
    if max(x.spec.size or 0 for x in tensors) * dtypes.float64.size > walk.context.max_memory:
        return None
    rules: Any = op.rules
    first = len(walk.graph.nodes)
    try:
        with np.errstate(all="ignore"):
            inputs = [_argument(x, widens=rules.widens) for x in op.inputs]
            run = getattr(rules, "traced", rules.run)
            found = run(*op.signature.group_inputs(inputs, op.attrs))
            items = [found] if op.signature.has_single_output else found
            results = [_result(x, y.dtype) for x, y in zip(items, op.outputs, strict=True)]
    except DeadlineExceededError:
        raise
    except (UntraceableError, AttributeError, Error, *NUMPY_FAULTS):
        return None  # If the fault is the inputs', the kernel will say so.
    checks = [new for new in walk.graph.nodes[first:] if new.type == "_Require"]
    needed = topological_order(
        [y.op for y in results if y.op.index >= first] + checks,
        lambda new: [x.op for x in new.inputs if x.op.index >= first],
    )
    work = [new for new in needed if not walk.is_constant(new)]
    if len(work) > _MOST_NODES or not walk.accepts(work, ()):
        return None
    read = {*results, *(x for new in needed for x in new.inputs)}
    walk.bypassed += [*checks, *(x.op for x in op.inputs if x not in read and x.op.type != "Const")]
    return results


def _argument(x: Output, *, widens: bool) -> Any:
    value = x.spec.value
    if x.spec.size == 0:
        found: Any = np.empty(x.spec.shape, x.dtype.dtype)
    elif value is not None and value.size <= SMALL and not holds_open(value):
        found = value
    else:
        found = Tracer(raw.Bitcast(x, type=_plain(x.dtype)) if x.dtype.is_quantized else x)
        found.is_aliased = True
    return found.astype(np.float32) if widens and is_half(x.dtype) else found


def _result(x: Any, dtype: DType) -> Output:
    if not isinstance(x, Tracer):
        return convert(np.asarray(x, dtype.dtype), dtype)
    tensor = x.astype(dtype.dtype).tensor
    return raw.Bitcast(tensor, type=dtype) if dtype.is_quantized else tensor


def _plain(quantized: DType) -> DType:
    return dtypes.of_numpy(quantized.dtype)
