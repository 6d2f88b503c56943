import importlib

import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool

import tensorlet as tl
from tensorlet.core.proto import coerce


def layout(message):
    """All that the binary and text forms depend on."""
    fields = {
        field.name: (
            field.number,
            field.type,
            field.has_presence,
            field.is_packed,
            getattr(field.message_type or field.enum_type, "full_name", None),
        )
        for field in message.fields
    }
    enums = [{value.name: value.number for value in enum.values} for enum in message.enum_types]
    return fields, enums, {nested.name: layout(nested) for nested in message.nested_types}


def test_every_message_has_tensorflows_layout():
    for module in "protobuf.tensor_bundle", "util.saved_tensor_slice", "protobuf.named_tensor":
        importlib.import_module(f"tensorflow.core.{module}_pb2")
    for name in dir(tl.proto):
        ours = getattr(tl.proto, name).DESCRIPTOR
        if hasattr(ours, "fields"):
            theirs = descriptor_pool.Default().FindMessageTypeByName(ours.full_name)
            assert layout(ours) == layout(theirs)


def test_tensorflows_messages_are_taken_only_for_their_own_kind():
    theirs = tf.compat.v1.GraphDef(node=[{"name": "a"}])
    assert coerce(tl.proto.GraphDef, theirs).node[0].name == "a"
    with pytest.raises(tl.errors.InvalidArgumentError, match="expected a NodeDef"):
        coerce(tl.proto.NodeDef, theirs)
