"""Lists of devices, ops and kernels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Bytes
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import catalog, proto, registry
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tensorlet.runtime import devices


class DeviceList(Handle):
    c_name = "TF_DeviceList"

    def __init__(self) -> None:
        # A client takes the last device for the fastest, which XLA on the CPU is not.
        self.devices = [item for item in devices.list_devices() if item.name != devices.XLA_CPU]

    def __getitem__(self, index: int) -> devices.Device:
        if not 0 <= index < len(self.devices):
            raise InvalidArgumentError(f"there is no device number {index}")
        return self.devices[index]


def TF_SessionListDevices(session: int) -> DeviceList:
    return DeviceList()


TF_DeprecatedSessionListDevices = TF_SessionListDevices


def TF_DeviceListCount(listing: DeviceList) -> int:
    return len(listing.devices)


def TF_DeviceListName(listing: DeviceList, index: int) -> int:
    return values.lasting.address(listing[index].name)


def TF_DeviceListType(listing: DeviceList, index: int) -> int:
    return values.lasting.address(listing[index].type)


def TF_DeviceListMemoryBytes(listing: DeviceList, index: int) -> int:
    return listing[index].memory_bytes


def TF_DeviceListIncarnation(listing: DeviceList, index: int) -> int:
    """A number that is not 0, and differs between devices and between processes."""
    return hash(listing[index].name) | 1


def TF_GetAllOpList() -> int:
    return values.new_buffer(catalog.op_list())


def _kernels(names: Iterable[str]) -> int:
    kernels = [proto.KernelDef(op=name, device_type="CPU") for name in names]
    return values.new_buffer(proto.KernelList(kernel=kernels))


def TF_GetAllRegisteredKernels() -> int:
    return _kernels(registry.supported_ops())


def TF_GetRegisteredKernelsForOp(name: str) -> int:
    return _kernels([name] if registry.can_run(name) else [])


def TF_OpIsStateful(name: str) -> bool:
    return registry.signature_of(name).is_stateful


def TF_GetNumberAttrForOpListInput(name: str, index: int) -> int:
    inputs = registry.signature_of(name).inputs
    if not 0 <= index < len(inputs):
        raise InvalidArgumentError(f"{name} has no input {index}")
    if not inputs[index].number_attr:
        raise NotFoundError(f"input {index} of {name} is not a counted list")
    return values.lasting.address(inputs[index].number_attr)


def TF_LoadLibrary(path: str) -> int:
    if not Path(path).exists():
        raise NotFoundError(f"there is no library {path}")
    raise UnimplementedError(f"{path} needs TensorFlow's C++ interface, which tensorlet has not")


TF_LoadPluggableDeviceLibrary = TF_LoadLibrary


class ApiDefMap(Handle):
    """What generators of bindings know of each op: its defaults, and the changes that they put."""

    c_name = "TF_ApiDefMap"

    def __init__(self, op_list: Any) -> None:
        self.definitions = {op.name: _default_api(op) for op in op_list.op}
        self.was_read = False


def _default_api(op: Any) -> Any:
    api = proto.ApiDef(graph_op_name=op.name, visibility="VISIBLE", endpoint=[{"name": op.name}])
    api.summary, api.description = op.summary, op.description
    api.arg_order.extend(arg.name for arg in op.input_arg)
    for items, described in (
        (op.input_arg, api.in_arg),
        (op.output_arg, api.out_arg),
        (op.attr, api.attr),
    ):
        for item in items:
            described.add(name=item.name, rename_to=item.name, description=item.description)
    for attr, described in zip(op.attr, api.attr):
        if attr.HasField("default_value"):
            described.default_value.CopyFrom(attr.default_value)
    return api


def _update_api(api: Any, change: Any) -> None:
    if change.arg_order and sorted(change.arg_order) != sorted(api.arg_order):
        raise FailedPreconditionError(f"the new order of {api.graph_op_name}'s inputs lacks some")
    for field in ("in_arg", "out_arg", "attr"):
        known = {item.name: item for item in getattr(api, field)}
        for item in getattr(change, field):
            if item.name not in known:
                raise FailedPreconditionError(f"{api.graph_op_name} has no {field} {item.name!r}")
            if field == "attr" and item.HasField("default_value"):
                known[item.name].ClearField("default_value")
            known[item.name].MergeFrom(item)
    for field in ("endpoint", "arg_order"):
        if getattr(change, field):
            api.ClearField(field)
            getattr(api, field).extend(getattr(change, field))
    api.visibility = change.visibility or api.visibility
    api.summary = change.summary or api.summary
    parts = (
        change.description_prefix,
        change.description or api.description,
        change.description_suffix,
    )
    api.description = "\n".join(filter(None, parts))


def _without_here_documents(text: str) -> str:
    """ApiDef files spell long strings as `field: <<END`, some lines, and `END`."""
    import json
    import re

    def quoted(found: re.Match[str]) -> str:
        return ": " + json.dumps(found[2].removesuffix("\n"), ensure_ascii=False)

    return re.sub(r": *<<(\w+)\n(.*?)^\1", quoted, text, flags=re.DOTALL | re.MULTILINE)


def TF_NewApiDefMap(op_list: Buffer) -> ApiDefMap:
    return ApiDefMap(values.parse_buffer(proto.OpList, op_list))


def TF_ApiDefMapPut(known: ApiDefMap, text: Bytes, size: int) -> None:
    from google.protobuf import text_format

    if known.was_read:
        raise FailedPreconditionError("nothing can be put after the map has been read")
    try:
        source = _without_here_documents(text.take(size).decode())
        changes = text_format.Parse(source, proto.ApiDefs())
    except text_format.ParseError as error:
        raise InvalidArgumentError(f"the text is not an ApiDefs: {error}") from None
    for change in changes.op:
        if change.graph_op_name in known.definitions:
            _update_api(known.definitions[change.graph_op_name], change)


def TF_ApiDefMapGet(known: ApiDefMap, name: Bytes, size: int) -> int:
    known.was_read = True
    api = known.definitions.get(name.take(size).decode())
    return 0 if api is None else values.new_buffer(api)
