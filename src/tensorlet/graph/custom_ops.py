"""Ops that the catalogue lacks, or that a user supplies the kernel of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import catalog, dtypes, registry
from tensorlet.core.attrs import AttrDef, kind_of, normalize_undeclared, to_public
from tensorlet.core.binding import natural_dtype
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    UnknownError,
)
from tensorlet.core.registry import Op
from tensorlet.core.signature import ArgDef, OpSignature
from tensorlet.core.spec import Array

declared_outputs: dict[str, tuple[ArgDef, ...]] = {}
"""The outputs of registered ops that the catalogue lacks. They take any inputs and attrs."""


def register_op(
    name: str, kernel: Callable[..., Any], *, outputs: Mapping[str, Any] | None = None
) -> None:
    """Supplies the kernel of an op: `kernel(*arrays, **attrs)` returns an array, or several.

    For an op that is not TensorFlow's own, `outputs` maps the name of each result to its dtype.
    Attrs that only state a dtype or the number of inputs are passed if the kernel asks for them,
    by name or with `**`. Register an op before loading a model that uses it.
    """
    if not isinstance(name, str) or not name or not callable(kernel):
        raise InvalidTypeError("register_op takes the name of an op, and a function")
    signature = catalog.find(name)
    if signature is None:
        if not isinstance(outputs, Mapping):
            raise InvalidValueError(
                f"{name!r} is not one of TensorFlow's ops, so register_op needs its results: "
                "outputs={'name': dtype, ...}"
            )
        results = tuple(ArgDef(key, dtypes.as_dtype(dtype)) for key, dtype in outputs.items())
        declared_outputs[name] = results
        signature = improvised_signature(name, (), results, {})
    registry.replace_op(signature, type("UserOp", (_UserOp,), {"kernel": staticmethod(kernel)}))


def fitted_signature(
    signature: OpSignature, inputs: Sequence[Any], attrs: Mapping[str, Any] | None
) -> OpSignature:
    """The signature for one use of an op: its own, unless it takes any inputs and attrs."""
    if signature.name not in declared_outputs:
        return signature
    given = {name: normalize_undeclared(name, value) for name, value in (attrs or {}).items()}
    found = [natural_dtype([value]) for value in inputs]
    return improvised_signature(signature.name, found, signature.outputs, given)


class _UserOp(Op):
    """Runs a user's function. It is never folded, since it may have effects of its own."""

    needs_context = True
    kernel: Callable[..., Any]

    def __init__(self, signature: OpSignature, attrs: Mapping[str, Any], node_name: str = ""):
        super().__init__(signature, attrs, node_name)
        self._has_single_output = signature.has_single_output
        self._output_count = len(signature.output_dtypes(attrs))
        self._output_dtypes = signature.output_dtypes(attrs)
        declared = declared_outputs.get(signature.name, signature.outputs)
        if declared != signature.outputs:
            self._output_dtypes = [arg.dtypes({})[0] for arg in declared]
            _check_guess(signature, attrs, declared)
        public = {name: to_public(attrs[name]) for name in signature.attrs if name[:1] != "_"}
        self._keywords = _accepted_keywords(type(self).kernel, public, signature)

    def run(self, context: Any, *inputs: Any) -> Any:
        flat = [x for item in inputs for x in (item if isinstance(item, list) else [item])]
        try:
            returned = type(self).kernel(*map(_read_only, flat), **self._keywords)
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise UnknownError(f"its kernel raised {type(error).__name__}: {error}") from error
        results = self._as_results(returned)[: self._output_count]
        return results[0] if self._has_single_output else results

    def _as_results(self, returned: Any) -> list[Array]:
        wanted = self._output_dtypes
        items = list(returned) if isinstance(returned, list | tuple) else [returned]
        if len(wanted) == 1 and not (len(items) == 1 and isinstance(items[0], np.ndarray)):
            items = [returned]
        if returned is None:
            items = []
        if len(items) != len(wanted):
            raise InvalidArgumentError(
                f"its kernel must return {len(wanted)} arrays, but returned {len(items)}"
            )
        # The kernel may keep its arrays, and change them in its next call.
        return [to_array(item, dtype).copy() for item, dtype in zip(items, wanted)]


def _check_guess(
    signature: OpSignature, attrs: Mapping[str, Any], declared: Sequence[ArgDef]
) -> None:
    """A node that was imported before its op was registered has outputs that were guessed."""
    guessed = signature.output_dtypes(attrs)
    names = [arg.name for arg in declared]
    is_in_order = all(
        arg.name not in names or names.index(arg.name) == position
        for position, arg in enumerate(signature.outputs)
    )
    if not is_in_order or guessed != [arg.dtype for arg in declared[: len(guessed)]]:
        raise FailedPreconditionError(
            "it was imported before its results were known; call register_op first, then load"
        )


def _accepted_keywords(
    kernel: Callable[..., Any], attrs: dict[str, Any], signature: OpSignature
) -> dict[str, Any]:
    """`attrs`, without those that the kernel does not take and that its arrays tell anyway."""
    import inspect

    try:
        parameters = inspect.signature(kernel).parameters
    except ValueError:
        parameters = {}  # type: ignore[assignment]
    if any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
        return attrs
    implied = signature.inferred_attrs | {
        a.name for a in signature.attrs.values() if a.kind == "type"
    }
    return {
        name: value for name, value in attrs.items() if name in parameters or name not in implied
    }


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def guess_outputs(
    op_type: str, attrs: dict[str, Any], used: Mapping[tuple[str, int], DType | None]
) -> tuple[ArgDef, ...]:
    """The outputs of an unknown op, from what is wanted of each (argument name, index)."""
    if op_type in declared_outputs:
        return declared_outputs[op_type]
    stated = [attrs.get(name) for name in ("out_type", "Tout", "dtype", "T")]
    usual = next((dtype for dtype in stated if isinstance(dtype, DType)), dtypes.float32)
    lengths: dict[str, int] = {}
    for arg_name, index in used:
        lengths[arg_name] = max(lengths.get(arg_name, 0), index + 1)
    outputs = []
    for arg_name, length in (lengths or {"": 1}).items():
        found = tuple(used.get((arg_name, index)) or usual for index in range(length))
        if not arg_name:
            outputs += [ArgDef(f"output_{index}", dtype) for index, dtype in enumerate(found)]
        elif length == 1:
            outputs.append(ArgDef(arg_name, found[0]))
        else:
            attrs[f"_dtypes_of_{arg_name}"] = found
            outputs.append(ArgDef(arg_name, type_list_attr=f"_dtypes_of_{arg_name}"))
    return tuple(outputs)


def improvised_signature(
    op_type: str, inputs: Iterable[DType], outputs: Sequence[ArgDef], attrs: Mapping[str, Any]
) -> OpSignature:
    """The signature of just one node. It counts as stateful, since nothing says otherwise."""
    args = tuple(ArgDef(f"input_{index}", dtype) for index, dtype in enumerate(inputs))
    defs = {name: _attr_def(name, value) for name, value in attrs.items() if name[:1] != "_"}
    return OpSignature(op_type, args, tuple(outputs), defs, is_stateful=True)


def _attr_def(name: str, value: Any) -> AttrDef:
    if isinstance(value, tuple):
        return AttrDef(name, kind_of(value[0]) if value else "int", is_list=True)
    return AttrDef(name, kind_of(value))
