"""A protocol buffer with a field of every type."""

from google.protobuf import descriptor_pb2

import tensorlet as tl

FIELD_DTYPES = {
    "double": tl.float64,
    "float": tl.float32,
    "bool": tl.bool,
    **dict.fromkeys(("int32", "sint32", "sfixed32"), tl.int32),
    **dict.fromkeys(("int64", "sint64", "sfixed64"), tl.int64),
    **dict.fromkeys(("uint32", "fixed32"), tl.uint32),
    **dict.fromkeys(("uint64", "fixed64"), tl.uint64),
    **dict.fromkeys(("string", "bytes"), tl.string),
}


def descriptor_source():
    """For each type T, `test.All` has `one_T`, `many_T` and (for numbers) `packed_T`."""
    files = descriptor_pb2.FileDescriptorSet()
    fields = files.file.add(name="test.proto", package="test").message_type.add(name="All").field
    for kind, dtype in FIELD_DTYPES.items():
        for form in ("one", "many", "packed")[: 2 if dtype is tl.string else 3]:
            field = fields.add(
                name=f"{form}_{kind}",
                number=len(fields) + 1,
                type=f"TYPE_{kind.upper()}",
                label="LABEL_OPTIONAL" if form == "one" else "LABEL_REPEATED",
            )
            if form == "packed":
                field.options.packed = True
            if form == "one":
                field.default_value = "true" if dtype is tl.bool else "7"
    return b"bytes://" + files.SerializeToString()
