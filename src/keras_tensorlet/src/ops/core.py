"""Conversion, control flow, slices and gradients, in the one module where Keras looks for them."""

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasTensor
from keras.src.backend.common.backend_utils import standardize_argnums
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

import tensorlet as tl
from keras_tensorlet.src.ops.control import *
from keras_tensorlet.src.ops.tensors import apply, as_dtype, vector
from keras_tensorlet.src.ops.tensors import cast as cast
from keras_tensorlet.src.ops.tensors import convert_to_numpy as convert_to_numpy
from keras_tensorlet.src.ops.tensors import convert_to_tensor as convert_to_tensor
from keras_tensorlet.src.ops.tensors import is_tensor as is_tensor
from keras_tensorlet.src.ops.tensors import shape as shape
from tensorlet import custom_gradient as custom_gradient
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.spec import Spec
from tensorlet.graph.tracing import BodyGraph

_SCATTERS = {
    None: raw.TensorScatterUpdate,
    "add": raw.TensorScatterAdd,
    "max": raw.TensorScatterMax,
    "min": raw.TensorScatterMin,
}


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Traces `fn` into a graph that never runs, for what the ops' shape rules find."""
    graph = BodyGraph()

    def placeholder(x: Any) -> Any:
        is_symbolic = isinstance(x, KerasTensor)
        return graph.add_argument(Spec(as_dtype(x.dtype), x.shape)) if is_symbolic else x

    def symbolic(y: Any) -> Any:
        if not is_tensor(y):
            return y
        if y.rank is None:
            raise InvalidValueError(f"Keras needs the rank of {y!r}; give it with `set_shape`")
        return KerasTensor(tuple(y.shape), y.dtype.name)

    with StatelessScope(), SymbolicScope(), graph.recording():
        args, kwargs = tree.map_structure(placeholder, (args, kwargs))
        return tree.map_structure(symbolic, fn(*args, **kwargs))


def scatter(indices: Any, values: Any, shape: Any) -> Any:
    return raw.ScatterNd(cast(indices, "int32"), convert_to_tensor(values), vector(shape))


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    inputs, indices = convert_to_tensor(inputs), cast(indices, "int32")
    updates = cast(updates, inputs.dtype)
    if reduction in _SCATTERS:
        return _SCATTERS[reduction](inputs, indices, updates)
    if reduction != "mul":
        raise InvalidValueError(f"Unsupported reduction: {reduction}")
    indexed = shape(inputs)[: indices.shape[-1]]
    places = tl.gather_nd(tl.reshape(tl.range(tl.reduce_prod(indexed)), indexed), indices)
    factors = apply("UnsortedSegmentProd", [updates], places, tl.reduce_prod(indexed))
    return inputs * tl.reshape(factors, shape(inputs))


def _corner(x: Any, start_indices: Any, sizes: Any) -> Any:
    """Where a block starts. A negative index counts from the end, and a block stays inside."""
    start, whole = cast(vector(start_indices), "int32"), tl.shape(x)
    start = tl.where(start < 0, start + whole, start)
    return tl.maximum(tl.minimum(start, whole - tl.maximum(sizes, 0)), 0)


def slice(inputs: Any, start_indices: Any, shape: Any) -> Any:
    inputs, sizes = convert_to_tensor(inputs), vector(shape)
    return raw.Slice(inputs, _corner(inputs, start_indices, sizes), sizes)


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    inputs = convert_to_tensor(inputs)
    updates = cast(updates, inputs.dtype)
    start = _corner(inputs, start_indices, tl.shape(updates))
    end = start + tl.shape(updates)
    return raw.TensorStridedSliceUpdate(inputs, start, end, [1] * inputs.ndim, updates)


def stop_gradient(variable: Any) -> Any:
    return tree.map_structure(lambda x: tl.stop_gradient(convert_to_tensor(x)), variable)


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    return list(tl.unstack(convert_to_tensor(x), num, axis))


def remat(f: Callable[..., Any]) -> Callable[..., Any]:
    """Recomputing would save no memory: the compiler merges equal nodes again."""
    return f


def grad(f: Callable[..., Any], argnums: Any = 0) -> Callable[..., Any]:
    def gradient(*args: Any, **kwargs: Any) -> Any:
        positions = standardize_argnums(argnums, len(args))

        def of_chosen(chosen: tuple[Any, ...]) -> Any:
            replaced = dict(enumerate(args)) | dict(zip(positions, chosen))
            return f(*replaced.values(), **kwargs)

        chosen = tree.map_structure(convert_to_tensor, tuple(args[i] for i in positions))
        found = tree.map_structure(convert_to_tensor, tl.grad(of_chosen)(chosen))
        return found[0] if isinstance(argnums, int) else found

    return gradient
