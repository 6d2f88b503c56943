import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.examples import encode_example
from tests.oracle.compare import assert_agrees
from tests.support.messages import FIELD_DTYPES, descriptor_source
from tests.support.ops import run_op


@pytest.mark.parametrize(("kind", "dtype"), FIELD_DTYPES.items())
def test_every_type_of_field(kind, dtype):
    if dtype is tl.string:
        forms, values = ("many", "one"), np.array([[b"a", b"", b"c"]] * 2, object)
    else:
        forms, values = ("packed", "one", "many"), np.array([[-1, 0, 300], [2, -(2**31), 0]])
    attrs = {"message_type": "test.All", "descriptor_source": descriptor_source()}
    attrs["field_names"] = [f"{form}_{kind}" for form in forms]
    inputs = (
        np.int32([[3, 1, 2], [1, 0, 0]])[:, : len(forms)],
        [values.astype(dtype.dtype)] * len(forms),
    )
    assert_agrees("EncodeProto", *inputs, **attrs)

    first, second = run_op("EncodeProto", *inputs, **attrs)
    attrs["output_types"] = [dtype] * len(forms)
    for messages in ([first, second, first + first], second, first[:-1]):
        for sanitize in (False, True):
            assert_agrees("DecodeProtoV2", np.array(messages, object), sanitize=sanitize, **attrs)


@pytest.mark.parametrize("field", ["features", "nothing"])
def test_a_message_of_tensorflow(field):
    attrs = {
        "message_type": "tensorflow.Example",
        "field_names": [field],
        "output_types": [tl.string],
    }
    assert_agrees("DecodeProtoV2", encode_example({"a": 1}), **attrs)
    assert_agrees(
        "DecodeProtoV2",
        "features { feature { key: 'a' value {} } }",
        message_format="text",
        **attrs,
    )
