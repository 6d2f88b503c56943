"""TfLiteType, whose numbers are not those of a .tflite file."""

from tensorlet.core.dtypes import DType

_NAMES = """
NoType Float32 Int32 UInt8 Int64 String Bool Int16 Complex64 Int8 Float16 Float64 Complex128 UInt64
Resource Variant UInt32 UInt16 Int4 BFloat16 Int2 UInt4 Float8E4M3FN Float8E5M2
"""
LITE_TYPES = tuple(_NAMES.split())

_NUMBERS = {name.lower(): number for number, name in enumerate(LITE_TYPES)}


def lite_type(dtype: DType) -> int:
    return _NUMBERS.get(dtype.name.replace("_", ""), 0)
