"""A node builds with any attrs that its op's definition allows, and is refused when it runs."""

import numpy as np
import pytest

import tensorlet as tl

IMAGE = np.ones((1, 4, 4, 1), np.float32)
CANNOT_RUN = [
    ("StringToHashBucketStrong", [[b"a"]], {"num_buckets": 2, "key": []}, "2 items"),
    ("StringNGrams", [[b"a"], np.int64([0, 1])], {"ngram_widths": [-2]}, "positive"),
    ("DecodeCSV", [[b"1"], [[0]]], {"field_delim": ""}, "one byte"),
    ("AvgPool", [IMAGE], {"ksize": [1, -2, 2, 1], "strides": [1] * 4, "padding": "SAME"}, "ksize"),
    ("ResizeBilinear", [IMAGE, [2, 2]], {"align_corners": True, "half_pixel_centers": True}, "ex"),
    ("GatherNd", [IMAGE, [[0]]], {"bad_indices_policy": "WRAP"}, "WRAP"),
    ("LRN", [IMAGE], {"depth_radius": -1}, "depth_radius"),
]
CANNOT_RUN[1][2].update(
    separator="", left_pad="", right_pad="", pad_width=0, preserve_short_sequences=False
)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(("op_type", "inputs", "attrs", "message"), CANNOT_RUN)
def test_a_fault_in_the_attrs_stops_only_a_run_of_that_node(
    op_type, inputs, attrs, message, engine
):
    graph = tl.Graph()
    op = graph.add_operation(op_type, inputs, attrs, name="bad")
    after = tl.identity(op.outputs[0])
    assert all(op.get_attr(name) == x for name, x in attrs.items() if not isinstance(x, str))
    session = tl.Session(graph, engine=engine)
    assert session.run(graph.constant(2) + 1) == 3
    with pytest.raises(tl.errors.InvalidArgumentError, match=f"{op_type} 'bad': .*{message}"):
        session.run(after)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Conv2D", [IMAGE, IMAGE], {"strides": [1, 1], "padding": "SAME"}),
        ("Einsum", [[IMAGE]], {"equation": "abcd"}),
        ("MatMul", [IMAGE, IMAGE], {}),
    ],
)
def test_what_tensorflow_does_not_build_is_refused_at_once(op_type, inputs, attrs):
    with pytest.raises(tl.errors.InvalidArgumentError, match=op_type):
        tl.Graph().add_operation(op_type, inputs, attrs)
