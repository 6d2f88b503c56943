"""Runs a TFE_Op, and sets the attrs that the shim does not note by itself."""

from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from tensorlet.capi import handles, host, values
from tensorlet.capi.attrs import KINDS
from tensorlet.capi.building import decode_attrs, tensor_message
from tensorlet.capi.contexts import CContext
from tensorlet.capi.op_log import Described, described, signature_in
from tensorlet.capi.sessions import dtypes_in
from tensorlet.capi.shim.memory import Bytes, Ints, Words
from tensorlet.capi.shim.runs import Entry, Op
from tensorlet.capi.shim.services import native
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import proto
from tensorlet.core.binding import complete_attrs
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError
from tensorlet.core.signature import ArgDef, OpSignature, argument_length
from tensorlet.core.spec import Array
from tensorlet.eager.operation import EagerOp
from tensorlet.eager.tensor import wrap
from tensorlet.formats import tensor_proto
from tensorlet.runtime import devices

_MOST_PREPARED = 4096
_MOST_FORMS = 64

with np.errstate(all="ignore"):
    _QUIET = copy_context()
    """Kernels need NumPy's warnings off. Running in a copy of this is the quickest way."""


class _Prepared:
    """An op whose attrs are bound."""

    def __init__(self, owner: CContext, log: bytes, form: bytes, arrays: Sequence[Array]) -> None:
        given = Described(owner, log)
        signature = given.signature
        try:
            attrs = decode_attrs(signature, given.attrs)
            attrs = {name: attrs[name] for name in attrs if name in signature.attrs}
            complete_attrs(signature, attrs)
            if len(arrays) != (count := len(signature.input_dtypes(attrs))):
                raise InvalidArgumentError(f"it takes {count} inputs, but has {len(arrays)}")
        except Error as error:
            raise error.at_node(signature.name, "") from None
        inputs = signature.group_inputs(list(map(wrap, arrays, dtypes_in(form))), attrs)
        self._context = owner.context
        self._device = owner.device(given.device) if given.device else ""
        self.kernel = self._context.op(signature.name, inputs, attrs).kernel
        self.run_context = self._context.runtime.context
        self.result_dtypes = bytes([dtype.enum for dtype in self.kernel.output_dtypes])
        self.plain_forms: set[bytes] = set()
        """Inputs of these dtypes and shapes need no check, and run on NumPy."""

    def run(self, form: bytes, arrays: list[Array]) -> list[Array]:
        kernel, found = self.kernel, dtypes_in(form)
        if found != kernel.input_dtypes:
            problem = InvalidArgumentError(f"it takes {kernel.input_dtypes}, but has {found}")
            raise problem.at_node(kernel.signature.name, "")
        op = EagerOp(self._context, kernel, list(map(wrap, arrays, found)), "")
        op.placement = self._device
        op.run()
        is_compiled = kernel.may_compile and kernel.is_worth_compiling(self.run_context, arrays)
        if kernel.checks_only_shapes and not is_compiled and op.device == devices.CPU:
            if len(self.plain_forms) >= _MOST_FORMS:
                self.plain_forms.clear()
            self.plain_forms.add(form)
        return [tensor.array for tensor in op.outputs]


def execute(
    status: int, address: int, log: bytes, form: bytes, arrays: list[Array], room: int
) -> tuple[list[Array], bytes] | None:
    """The Python half of TFE_Execute."""
    try:
        try:
            op = handles.live[address].prepared[log]  # type: ignore[attr-defined]
        except (KeyError, AttributeError):
            op = None
        if op is None:
            op = _prepare(CContext.at(address), log, form, arrays)
        if room < len(op.result_dtypes):
            raise InvalidArgumentError(
                f"it has {len(op.result_dtypes)} results, but room for {room}"
            )
        if form not in op.plain_forms:
            return op.run(form, arrays), op.result_dtypes
        try:
            return _QUIET.copy().run(op.kernel.compute, op.run_context, arrays), op.result_dtypes
        except Error as error:
            raise error.at_node(op.kernel.signature.name, "") from None
    except Exception as failure:
        host.report(status, failure)
        return None


def _prepare(context: CContext, log: bytes, form: bytes, arrays: list[Array]) -> _Prepared:
    op = _Prepared(context, log, form, arrays)
    if not op.kernel.rules.is_handle:  # Without a shared name, each call makes a new resource.
        if len(context.prepared) >= _MOST_PREPARED:
            context.prepared.clear()
        context.prepared[log] = op
    return op


def check_op_type(context: CContext, name: str) -> bool:
    return bool(signature_in(context, name))


def TFE_OpSetDevice(op: Op, device: str | None) -> None:
    devices.full_name(device or "")
    native.place(op, (device or "").encode())


def _length(op: Op, name: str, *, of_inputs: bool) -> int:
    given = described(op)
    signature = given.signature
    attrs = {**signature.defaults, **decode_attrs(signature, given.attrs)}
    arguments: Sequence[ArgDef] = signature.inputs if of_inputs else signature.outputs
    try:
        return argument_length(arguments, name, attrs)
    except KeyError as missing:
        raise NotFoundError(f"the length of {name!r} follows from the attr {missing}") from None


def TFE_OpGetInputLength(op: Op, name: str) -> int:
    return _length(op, name, of_inputs=True)


def TFE_OpGetOutputLength(op: Op, name: str) -> int:
    return _length(op, name, of_inputs=False)


def _attr_type(signature: OpSignature, name: str, is_list: Bytes) -> int:
    if name not in signature.attrs:
        raise InvalidArgumentError(f"{signature.name} has no attr {name!r}")
    is_list[0] = signature.attrs[name].is_list
    return KINDS.index(signature.attrs[name].kind)


def TFE_OpGetAttrType(op: Op, name: str, is_list: Bytes) -> int:
    return _attr_type(described(op).signature, name, is_list)


def TFE_OpNameGetAttrType(context: CContext, op_type: str, name: str, is_list: Bytes) -> int:
    return _attr_type(signature_in(context, op_type), name, is_list)


def _note(op: Op, name: str, message: Any) -> None:
    data = message.SerializeToString(deterministic=True)
    native.note(op, int(Entry.ATTR_VALUE), name.encode(), data, len(data))


def _as_call(op: int) -> Any:
    given = described(Op(op))
    return proto.NameAttrList(name=given.signature.name, attr=given.attrs)


def TFE_OpSetAttrValueProto(op: Op, name: str, data: Bytes, size: int) -> None:
    _note(op, name, values.parse(proto.AttrValue, data, size))


def TFE_OpSetAttrTensor(op: Op, name: str, tensor: int) -> None:
    _note(op, name, proto.AttrValue(tensor=tensor_message(tensor)))


def TFE_OpSetAttrFunction(op: Op, name: str, call: int) -> None:
    _note(op, name, proto.AttrValue(func=_as_call(call)))


def TFE_OpSetAttrFunctionName(op: Op, name: str, data: Bytes, size: int) -> None:
    _note(op, name, proto.AttrValue(func={"name": data.take(size).decode()}))


def TFE_OpSetAttrFunctionList(op: Op, name: str, calls: Words, count: int) -> None:
    _note(op, name, proto.AttrValue(list={"func": list(map(_as_call, calls.read(count)))}))


def TFE_OpSetAttrStringList(op: Op, name: str, items: Words, sizes: Words, count: int) -> None:
    _note(op, name, proto.AttrValue(list={"s": values.sized_items(items, sizes, count)}))


def TFE_OpSetAttrShapeList(op: Op, name: str, dims: Words, ranks: Ints, count: int) -> None:
    shapes = list(map(tensor_proto.encode_shape, values.shapes_at(dims, ranks, count)))
    _note(op, name, proto.AttrValue(list={"shape": shapes}))


def TFE_OpAddAttrs(op: Op, source: Op) -> None:
    for name, message in sorted(described(source).attrs.items()):
        _note(op, name, message)


def TFE_OpAttrsSerialize(op: int, buffer: Buffer) -> None:
    values.fill(buffer, _as_call(op))
