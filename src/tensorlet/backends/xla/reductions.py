"""Matmuls, and the other ops that combine the elements along an axis."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tensorlet.backends.xla.elementwise import divide
from tensorlet.backends.xla.primitives import is_float, is_number, primitive
from tensorlet.backends.xla.tracing import Trace
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "All": jnp.all,
    "Any": jnp.any,
    "Max": jnp.max,
    "Min": jnp.min,
    "Prod": jnp.prod,
    "Sum": jnp.sum,
}


@primitive("MatMul", accepts=is_float)
def _matmul(trace: Trace, op: Operation, a: Any, b: Any) -> Any:
    return (a.T if op.attrs["transpose_a"] else a) @ (b.T if op.attrs["transpose_b"] else b)


@primitive("BatchMatMulV2", accepts=is_float)
def _batch_matmul(trace: Trace, op: Operation, x: Any, y: Any) -> Any:
    return (x.mT if op.attrs["adj_x"] else x) @ (y.mT if op.attrs["adj_y"] else y)


@primitive(*_REDUCTIONS, settings=(1,))
def _reduce(trace: Trace, op: Operation, x: Any, axes: Array) -> Any:
    return _REDUCTIONS[op.type](x, tuple(axes.ravel().tolist()), keepdims=op.attrs["keep_dims"])


@primitive("Mean", accepts=is_number, settings=(1,))
def _mean(trace: Trace, op: Operation, x: Any, axes: Array) -> Any:
    reduced = tuple(axes.ravel().tolist())
    total = jnp.sum(x, reduced, keepdims=op.attrs["keep_dims"])
    return divide(total, jnp.array(math.prod(x.shape[axis] for axis in reduced), total.dtype))


@primitive("ArgMax", "ArgMin", accepts=is_number, settings=(1,))
def _arg_extreme(trace: Trace, op: Operation, x: Any, axis: Array) -> Any:
    """A NaN never wins."""
    if op.type == "ArgMax":
        return jnp.argmax(jnp.fmax(x, jnp.finfo(x.dtype).min) if is_float(op) else x, axis.item())
    return jnp.argmin(jnp.fmin(x, jnp.finfo(x.dtype).max) if is_float(op) else x, axis.item())


@primitive("Cumsum", "Cumprod", accepts=is_number, settings=(1,))
def _running(trace: Trace, op: Operation, x: Any, axis: Array) -> Any:
    along, reverse = axis.item() % x.ndim, op.attrs["reverse"]
    scan, identity = (lax.cumsum, 0) if op.type == "Cumsum" else (lax.cumprod, 1)
    if op.attrs["exclusive"]:
        shifts = [(0, 0, 0)] * x.ndim
        shifts[along] = (-1, 1, 0) if reverse else (1, -1, 0)
        x = lax.pad(x, jnp.array(identity, x.dtype), shifts)
    return scan(x, along, reverse=reverse)


@primitive("TopKV2", accepts=is_float, settings=(1,))
def _top_k(trace: Trace, op: Operation, x: Any, k: Array) -> Any:
    # XLA orders NaNs and the two zeros by their bits.
    trace.fault_if(jnp.isnan(x))
    _, places = lax.top_k(jnp.where(x == 0, 0, x), k.item())
    return [jnp.take_along_axis(x, places, -1), places]


@primitive("Softmax", accepts=is_float)
def _softmax(trace: Trace, op: Operation, logits: Any) -> Any:
    return jax.nn.softmax(logits)


@primitive("SparseSoftmaxCrossEntropyWithLogits", accepts=is_float)
def _sparse_cross_entropy(trace: Trace, op: Operation, logits: Any, labels: Any) -> Any:
    classes = logits.shape[1]
    is_label = trace.checked_indices(labels, classes)[:, None] == jnp.arange(classes)
    logs = jax.nn.log_softmax(logits)
    return [-jnp.where(is_label, logs, 0).sum(-1), jnp.exp(logs) - is_label]
