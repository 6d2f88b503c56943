"""Fits a caller's inputs and attrs to a signature, for graphs and eager execution alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.attrs import AttrDef, normalize_undeclared
from tensorlet.core.conversion import KIND_ORDER, Castable, has_dtype, to_array
from tensorlet.core.dispatch import Symbol, leading_symbol
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    listing,
    suggest,
)
from tensorlet.core.lengths import holds_open, with_examples
from tensorlet.core.signature import ArgDef, OpSignature

MOST_OUTPUTS = 1 << 18


def bind(
    signature: OpSignature,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any] | None,
    convert: Callable[[Any, DType], Any],
) -> tuple[list[Any], dict[str, Any]]:
    """The flat inputs and the whole attrs of one application of an op.

    `inputs` has one item per argument. Type and count attrs are inferred and defaults filled in.
    `convert(value, dtype)` makes an Output or a Tensor of any value.
    """
    if len(inputs) != len(signature.inputs):
        names = listing(arg.name for arg in signature.inputs)
        hint = "; a list argument goes in as a nested list" if signature.has_list_input else ""
        raise InvalidValueError(
            f"it takes {len(signature.inputs)} inputs ({names}), but got {len(inputs)}{hint}"
        )
    if attrs and signature.name == "Const" and "value" in attrs:
        attrs = _typed_constant(attrs)
    bound = normalize_attrs(signature, attrs) if attrs else {}
    values = [_items(arg, value) for arg, value in zip(signature.inputs, inputs)]
    _infer_attrs(signature, values, bound)
    complete_attrs(signature, bound)
    for arg in () if signature.has_single_output else signature.outputs:
        if arg.number_attr and (count := bound[arg.number_attr]) > MOST_OUTPUTS:
            raise InvalidValueError(f"{arg.name!r} cannot be a list of {count} tensors")

    flat = []
    for arg, items in zip(signature.inputs, values):
        wanted = arg.dtypes(bound)
        if len(items) != len(wanted):
            raise InvalidValueError(
                f"input {arg.name!r} must have {len(wanted)} tensors, but has {len(items)}"
            )
        for item, dtype in zip(items, wanted):
            try:
                operand = convert(item, dtype)
            except InvalidArgumentError as error:
                raise error.within(f"input {arg.name!r}") from None
            if operand.dtype is not dtype:
                raise InvalidTypeError(
                    f"input {arg.name!r} must be {dtype.name}, but is {operand.dtype.name}"
                )
            flat.append(operand)
    return flat, bound


def normalize_attrs(signature: OpSignature, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The given attrs in their inner form. Names that begin with `_` are free for any use."""
    bound = {}
    for name, value in attrs.items():
        definition = signature.attrs.get(name)
        if definition is None:
            if not name.startswith("_"):
                hint = suggest(name, signature.attrs) or f" It has {listing(signature.attrs)}."
                raise InvalidTypeError(f"it has no attr {name!r}.{hint}")
            bound[name] = normalize_undeclared(name, value)
        elif value is not None or (definition.kind == "shape" and not definition.is_list):
            bound[name] = definition.normalize(value)
    return bound


def complete_attrs(signature: OpSignature, attrs: dict[str, Any]) -> None:
    """Adds the defaults of absent attrs."""
    for name in signature.attrs:
        if name not in attrs:
            if name not in signature.defaults:
                raise InvalidValueError(f"attr {name!r} is missing, and has no default")
            attrs[name] = signature.defaults[name]


def natural_dtype(values: Sequence[Any], attr: AttrDef | None = None) -> DType:
    """The dtype that these values share: a tensor's, else an array's, else what fits them all."""
    symbol = leading_symbol(values)
    if symbol is not None:
        return symbol.dtype
    if any(map(holds_open, values)):
        values = [with_examples(x).tolist() if holds_open(x) else x for x in values]
    for value in values:
        if has_dtype(value):
            own = dtypes.of_numpy(to_array(value).dtype)
            is_unfit = attr and attr.allowed and own not in attr.allowed
            return attr.default or own if attr and is_unfit and type(value) is Castable else own
    arrays = [to_array(value) for value in values]
    found = [dtypes.of_numpy(array.dtype) for array in arrays if array.size]
    widest = max(found, key=lambda d: (KIND_ORDER.get(d.kind, 4), d.size), default=dtypes.float32)
    if attr is None:
        return widest
    candidates = [attr.default] if isinstance(attr.default, DType) else []
    if attr.allowed:
        usual = (widest, dtypes.float32, dtypes.int32, dtypes.int64)
        candidates += [dtype for dtype in usual if dtype in attr.allowed]
        candidates += attr.allowed
    return next((dtype for dtype in candidates if _all_convert(values, dtype)), widest)


def _typed_constant(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attrs of a Const, in which a plain value takes on the dtype, or gives it."""
    given = attrs.get("dtype")
    dtype = natural_dtype([attrs["value"]]) if given is None else dtypes.as_dtype(given)
    return {**attrs, "dtype": dtype, "value": to_array(attrs["value"], dtype)}


def _all_convert(values: Iterable[Any], dtype: DType) -> bool:
    try:
        for value in values:
            to_array(value, dtype)
    except InvalidArgumentError:
        return False
    return True


def _items(arg: ArgDef, value: Any) -> Sequence[Any]:
    if not arg.is_list:
        return (value,)
    if isinstance(value, Symbol | str | bytes) or not isinstance(value, Iterable):
        raise InvalidTypeError(f"input {arg.name!r} takes a list of tensors")
    return list(value)


def _infer_attrs(
    signature: OpSignature, values: Sequence[Sequence[Any]], bound: dict[str, Any]
) -> None:
    inferred: dict[str, Any] = {}
    sharing: dict[str, list[Any]] = {}
    for arg, items in zip(signature.inputs, values):
        if arg.number_attr:
            inferred.setdefault(arg.number_attr, len(items))
        if arg.type_attr and arg.type_attr not in bound:
            sharing.setdefault(arg.type_attr, []).extend(items)
        elif arg.type_list_attr and arg.type_list_attr not in bound:
            found = tuple(natural_dtype([item]) for item in items)
            inferred.setdefault(arg.type_list_attr, found)
    for name, items in sharing.items():
        if items:
            inferred[name] = natural_dtype(items, signature.attrs[name])
    for name, value in inferred.items():
        if name not in bound:
            signature.attrs[name].check(value)
            bound[name] = value
