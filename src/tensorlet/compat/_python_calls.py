"""`tf.py_function` and its relatives, which run Python in the middle of a graph."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorlet.compat import _default_graph
from tensorlet.compat._data import structure
from tensorlet.core import dispatch, dtypes, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import Error, InvalidArgumentError, InvalidTypeError, UnknownError
from tensorlet.core.resources import box
from tensorlet.core.spec import Array
from tensorlet.eager.tensor import Tensor, wrap
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow, unwrapped
from tensorlet.ops.datasets.base import stepping
from tensorlet.ops.datasets.python import PythonFunction


def as_variant(call: Callable[[list[Array]], Any]) -> Tensor:
    return wrap(box(PythonFunction(call)), dtypes.variant)


def eagerly(func: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a user's function, whose errors become TensorFlow's, so `ignore_errors` sees them."""
    try:
        with dispatch.isolated(None):
            return func(*arguments)
    except Error:
        raise
    except Exception as error:
        kind = InvalidArgumentError if isinstance(error, ValueError | TypeError) else UnknownError
        raise kind(f"{type(error).__name__}: {error}") from error


def _call(func: Callable[..., Any], inputs: Sequence[Any], declared: Any, on_arrays: bool) -> Any:
    is_single = not isinstance(declared, list | tuple) and declared is not None
    wanted = tuple(
        item if hasattr(item, "shape") else TensorSpec(None, item)
        for item in ([declared] if is_single else declared or ())
    )
    flat, specs = structure.encode(tuple(inputs))

    def run(arguments: Sequence[Any]) -> Any:
        result = func(*([x.numpy() for x in arguments] if on_arrays else arguments))
        if not wanted:
            return ()
        is_spread = isinstance(result, tuple | list) and (len(wanted) > 1 or len(result) == 1)
        values = result if is_spread and (not is_single or type(result) is tuple) else [result]
        if on_arrays:
            values = [_returned_array(value) for value in values]
        pairs = zip(structure.leaves_like(wanted, values), wanted)
        results = tuple(structure.as_leaf(value, spec) for value, spec in pairs)
        for index, (value, spec) in enumerate(zip(results, wanted)):
            if getattr(value, "dtype", None) is not spec.dtype:
                raise InvalidTypeError(
                    f"result {index} of the function must be {spec.dtype.name}, not {value!r}"
                )
        return results

    def in_graph(arrays: list[Array]) -> list[Array]:
        tensors = list(map(wrap, arrays, [x.dtype for x in flat]))
        return [x.array for x in structure.encode(run(structure.decode(specs, tensors)))[0]]

    if _default_graph.executing_eagerly():
        results = as_tensorflow(run(structure.decode(specs, flat)))
    else:
        attrs = {"Tout": structure.attrs_of(wanted)["output_types"]}
        function = as_variant(functools.partial(eagerly, in_graph))
        applied = dispatch.apply("_CallPython", [function, flat], attrs)
        if not wanted:
            return applied
        for output, spec in zip(applied.outputs, structure.flat_specs(wanted)):
            output.set_shape(spec.shape)
        results = structure.decode(wanted, applied.outputs)
    return results[0] if is_single else list(results)


def _returned_array(value: Any) -> Any:
    """As in TensorFlow, a Python number is 64 bits wide here."""
    return Tensor(np.asarray(value)) if isinstance(value, int | float | np.generic) else value


def _front(on_arrays: bool) -> Callable[..., Any]:
    def call(
        func: Any = None, inp: Any = None, Tout: Any = None, *hints: Any, **more_hints: Any
    ) -> Any:
        """Runs `func` on `inp` whenever the graph runs. Without `func` it is a decorator."""
        if func is None:
            return functools.partial(call, Tout=Tout)
        if inp is None:
            return functools.wraps(func)(lambda *inputs: _call(func, inputs, Tout, on_arrays))
        return _call(func, inp, Tout, on_arrays)

    return call


py_function, numpy_function = _front(on_arrays=False), _front(on_arrays=True)


def generated(generator: Callable[..., Any], specs: Any) -> Tensor:
    """The variant with which a dataset takes its elements from `generator(*arguments)`."""
    declared = structure.leaves(specs)
    is_plain = all(isinstance(spec, TensorSpec) for spec in declared)

    def next_element(values: Iterator[Any]) -> list[Array] | None:
        if (value := next(values, _END)) is _END:
            return None
        if is_plain:
            return list(map(_fitted, structure.leaves_like(specs, value), declared))
        tensors, found = structure.encode(value, specs)
        structure.relaxed(specs, found)
        return [x.array for x in tensors]

    def start(arguments: list[Array]) -> Iterator[list[Array]]:
        values = eagerly(lambda: iter(generator(*(unwrapped(x.copy()) for x in arguments))))
        return stepping(functools.partial(eagerly, next_element, values))

    return as_variant(start)


_END = object()


def _fitted(value: Any, spec: TensorSpec) -> Array:
    """A copy, since a generator may fill the same array again."""
    if spec.dtype is dtypes.string:
        array = to_array(value, spec.dtype).copy()
    else:
        array = np.array(value, spec.dtype.dtype)
    if not shapes.are_compatible(array.shape, spec.shape.dims):
        raise InvalidArgumentError(
            f"the generator gave an element of shape {array.shape} where {spec.shape} is declared"
        )
    return array
