"""Element types. Import the module, not its names: `dtypes.bool` would hide the built-in."""

import builtins
import importlib
from typing import Any, Literal

import numpy as np

from tensorlet.core.errors import InvalidTypeError, suggest
from tensorlet.core.properties import cached_property

Kind = Literal["bool", "int", "uint", "float", "complex", "quantized", "string", "handle"]

REFERENCE_OFFSET = 100
"""Files give a reference variable's dtype as the base number plus this."""

_BY_KEY: dict[object, "DType"] = {}


class DType:
    """An element type. There is one instance of each; get it from `as_dtype`."""

    def __init__(self, name: str, enum: int, kind: Kind, size: int, stored_as: str = "") -> None:
        self.name = name
        self.enum = enum
        self.kind = kind
        self.size = size
        """Bytes per element; 0 for strings, resources and variants."""
        self._numpy_name = stored_as or name
        self.is_bool = kind == "bool"
        self.is_integer = kind in ("int", "uint")
        self.is_unsigned = kind == "uint"
        self.is_floating = kind == "float"
        self.is_complex = kind == "complex"
        self.is_quantized = kind == "quantized"
        _BY_KEY[name] = _BY_KEY[enum] = self

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of its arrays. The name lets NumPy take a DType as a dtype."""
        if hasattr(np, self._numpy_name):
            return np.dtype(getattr(np, self._numpy_name))
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), self._numpy_name))

    @property
    def as_numpy_dtype(self) -> type[Any]:
        return self.dtype.type

    @property
    def as_datatype_enum(self) -> int:
        return self.enum

    @property
    def base_dtype(self) -> "DType":
        """Itself, since a reference variable has no dtype of its own here."""
        return self

    @property
    def is_numeric(self) -> builtins.bool:
        return self.kind not in ("bool", "string", "handle")

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self.kind != "handle"

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    @property
    def real_dtype(self) -> "DType":
        """The type of one part of a complex number; any other type is its own."""
        return _BY_KEY[f"float{self.size * 4}"] if self.is_complex else self

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def _limits(self) -> Any:
        if not (self.is_floating or self.is_integer or self.is_quantized):
            raise InvalidTypeError(f"{self.name} has no smallest or largest value")
        library = np if hasattr(np, self._numpy_name) else importlib.import_module("ml_dtypes")
        return (library.finfo if self.is_floating else library.iinfo)(self.dtype)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except InvalidTypeError:
            return False

    def __hash__(self) -> int:
        return self.enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"tl.{self.name}"


float32 = DType("float32", 1, "float", 4)
float64 = DType("float64", 2, "float", 8)
int32 = DType("int32", 3, "int", 4)
uint8 = DType("uint8", 4, "uint", 1)
int16 = DType("int16", 5, "int", 2)
int8 = DType("int8", 6, "int", 1)
string = DType("string", 7, "string", 0, stored_as="object_")
complex64 = DType("complex64", 8, "complex", 8)
int64 = DType("int64", 9, "int", 8)
bool = DType("bool", 10, "bool", 1)
qint8 = DType("qint8", 11, "quantized", 1, stored_as="int8")
quint8 = DType("quint8", 12, "quantized", 1, stored_as="uint8")
qint32 = DType("qint32", 13, "quantized", 4, stored_as="int32")
bfloat16 = DType("bfloat16", 14, "float", 2)
qint16 = DType("qint16", 15, "quantized", 2, stored_as="int16")
quint16 = DType("quint16", 16, "quantized", 2, stored_as="uint16")
uint16 = DType("uint16", 17, "uint", 2)
complex128 = DType("complex128", 18, "complex", 16)
float16 = DType("float16", 19, "float", 2)
resource = DType("resource", 20, "handle", 0, stored_as="object_")
variant = DType("variant", 21, "handle", 0, stored_as="object_")
uint32 = DType("uint32", 22, "uint", 4)
uint64 = DType("uint64", 23, "uint", 8)
float8_e5m2 = DType("float8_e5m2", 24, "float", 1)
float8_e4m3fn = DType("float8_e4m3fn", 25, "float", 1)
float8_e4m3fnuz = DType("float8_e4m3fnuz", 26, "float", 1)
float8_e4m3b11fnuz = DType("float8_e4m3b11fnuz", 27, "float", 1)
float8_e5m2fnuz = DType("float8_e5m2fnuz", 28, "float", 1)
int4 = DType("int4", 29, "int", 1)
uint4 = DType("uint4", 30, "uint", 1)
int2 = DType("int2", 31, "int", 1)
uint2 = DType("uint2", 32, "uint", 1)
float4_e2m1fn = DType("float4_e2m1fn", 33, "float", 1)

ALL = tuple(dict.fromkeys(_BY_KEY.values()))

_BY_KEY.update({"half": float16, "float": float32, "double": float64})
_BY_KEY.update({float: float32, int: int32, complex: complex128, builtins.bool: bool})
_BY_KEY.update({str: string, bytes: string, object: string})
_BY_KEY.update({dtype.enum + REFERENCE_OFFSET: dtype for dtype in ALL})

_BY_NUMPY: dict[np.dtype[Any], DType] = {}


def of_numpy(dtype: np.dtype[Any]) -> DType:
    """The DType of arrays of this NumPy dtype. Object arrays are taken to hold strings."""
    found = _BY_NUMPY.get(dtype)
    if found is None:
        if dtype.kind in "OSUT":
            return string
        if dtype.name not in _BY_KEY:
            raise InvalidTypeError(f"NumPy's {dtype} is not a tensor dtype")
        found = _BY_NUMPY[dtype] = _BY_KEY[dtype.name]
    return found


def as_dtype(value: Any) -> DType:
    """The DType for a DType, a NumPy or Python type, a name or an enum number."""
    if isinstance(value, DType):
        return value
    if isinstance(value, np.dtype):
        return of_numpy(value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return of_numpy(np.dtype(value))
    key = getattr(value, "as_datatype_enum", value)
    if isinstance(key, str | int | np.integer | type) and key in _BY_KEY:
        return _BY_KEY[key]
    hint = suggest(value, (dtype.name for dtype in ALL)) if isinstance(value, str) else ""
    raise InvalidTypeError(f"{value!r} is not a dtype.{hint}")
