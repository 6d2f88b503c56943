"""Message classes by name (`proto.GraphDef`), from a descriptor pool of our own.

A private pool lets TensorFlow, which registers the same names, live in the same process.
Protobuf is imported, and each schema is loaded, only on first use.
"""

import functools
from pathlib import Path
from typing import Any

from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError
from tensorlet.core.resources import Lock

_PACKAGE = "tensorflow"

_lock = Lock()


class _Schemas:
    """The compiled schemas, and the classes made from them so far."""

    def __init__(self) -> None:
        from google.protobuf import descriptor_pb2, descriptor_pool

        compiled = Path(__file__).with_name("schemas.pb").read_bytes()
        files: Any = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
        self.pool = descriptor_pool.DescriptorPool()
        self.file_names = {
            f"{file.package}.{item.name}": file.name
            for file in files
            for item in (*file.message_type, *file.enum_type)
        }
        self._unloaded = {file.name: file for file in files}
        self._by_name: dict[str, Any] = {}

    def find(self, full_name: str) -> Any:
        """A message class or an enum, nested or not."""
        outermost = next(name for name in self.file_names if f"{full_name}.".startswith(f"{name}."))
        with _lock:
            self._load(self.file_names[outermost])
        return self._by_name[full_name]

    def _load(self, file_name: str) -> None:
        from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

        file = self._unloaded.pop(file_name, None)
        if file is None:
            return
        for dependency in file.dependency:
            self._load(dependency)
        descriptor = self.pool.AddSerializedFile(file.SerializeToString())
        for message in descriptor.message_types_by_name.values():
            self._make_class(message)
        for enum in descriptor.enum_types_by_name.values():
            self._by_name[enum.full_name] = EnumTypeWrapper(enum)

    def _make_class(self, descriptor: Any) -> Any:
        from google.protobuf import message_factory

        cls: Any = message_factory.GetMessageClass(descriptor)
        cls.__reduce__ = _reduce
        for nested in descriptor.nested_types:
            setattr(cls, nested.name, self._make_class(nested))
        self._by_name[descriptor.full_name] = cls
        return cls


_schemas = functools.cache(_Schemas)


def _shared_schemas() -> _Schemas:
    with _lock:
        return _schemas()


def _reduce(message: Any) -> tuple[Any, ...]:
    return _unpickle, (message.DESCRIPTOR.full_name, message.SerializeToString())


def _unpickle(full_name: str, data: bytes) -> Any:
    return find(full_name).FromString(data)


def __getattr__(name: str) -> Any:
    full_name = f"{_PACKAGE}.{name}"
    if not name[:1].isupper() or full_name not in _shared_schemas().file_names:
        raise AttributeError(f"there is no message named {name!r}")
    globals()[name] = find(full_name)
    return globals()[name]


def find(full_name: str) -> Any:
    """A message class or an enum of any package."""
    return _shared_schemas().find(full_name)


def message_names() -> list[str]:
    """The top-level messages and enums."""
    split = (name.rpartition(".") for name in _shared_schemas().file_names)
    return sorted(name for package, _, name in split if package == _PACKAGE)


def coerce(cls: Any, value: Any) -> Any:
    """`value` as a `cls`: itself if it is one, else parsed from bytes or from another's message."""
    if isinstance(value, cls):
        return value
    from google.protobuf.message import DecodeError

    wanted = cls.DESCRIPTOR.name
    given = getattr(getattr(value, "DESCRIPTOR", None), "name", wanted)
    if given == wanted and hasattr(value, "SerializeToString") and not isinstance(value, type):
        value = value.SerializeToString()
    if not isinstance(value, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"expected a {wanted} or its bytes, not {type(value).__name__}")
    try:
        return cls.FromString(value if isinstance(value, bytes) else memoryview(value))
    except (DecodeError, UnicodeDecodeError) as error:
        cause = ": they are nested more than 100 deep" if "Depth" in str(error) else ""
        raise InvalidArgumentError(f"the bytes are not a valid {wanted}{cause}") from None
