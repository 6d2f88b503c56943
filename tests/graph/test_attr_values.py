import numpy as np
import pytest

import tensorlet as tl
from tests.support.graphs import imported

ANY_BYTES = "é\0".encode() + b"\xff"

KINDS = {
    "int": -(2**62),
    "float": 0.5,
    "bool": False,
    "string": ANY_BYTES,
    "empty string": b"",
    "type": tl.qint8,
    "shape": tl.TensorShape([2, None]),
    "scalar shape": tl.TensorShape([]),
    "unknown shape": tl.TensorShape(None),
    "tensor": np.array([[1, 2]], np.int64),
    "string tensor": np.array([ANY_BYTES, b""], object),
}


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    elif isinstance(want, np.ndarray):
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert got == want


def before_and_after_export(op):
    return op, imported(op.graph.as_graph_def().SerializeToString()).operation(op.name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x, x], lambda x: []])
def test_every_kind_survives_on_nodes_and_functions(kind, wrap):
    value = wrap(KINDS[kind])
    graph = tl.Graph()
    for op in before_and_after_export(graph.add_operation("NoOp", [], {"_attr": value})):
        assert_same(op.get_attr("_attr"), value)
    function = graph.to_function("f", [], [])
    function.set_attr("attr", value)
    assert_same(function.get_attr("attr"), value)
    assert_same(tl.Function.from_definition(function.definition).get_attr("attr"), value)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Bucketize", [1.0], {"boundaries": [1.0, 2.5]}),
        ("Bucketize", [1.0], {"boundaries": []}),
        ("StringToHashBucketStrong", ["a"], {"num_buckets": 2, "key": [1, -2]}),
        ("TensorSummary", [1.0], {"labels": [b"a", ANY_BYTES]}),
        ("TensorSummary", [1.0], {"labels": []}),
        ("Const", [], {"value": np.array([1.5], np.float16)}),
        ("Const", [], {"value": np.array([3, 4], np.uint8), "dtype": tl.quint8}),
        ("MirrorPad", [[1, 2], [[0, 1]]], {"mode": b"REFLECT"}),
        (
            "InfeedDequeueTuple",
            [],
            {
                "dtypes": [tl.int32, tl.string],
                "shapes": [tl.TensorShape([1, None]), tl.TensorShape(None)],
            },
        ),
    ],
)
def test_declared_attrs_survive(op_type, inputs, attrs):
    for op in before_and_after_export(tl.Graph().add_operation(op_type, inputs, attrs)):
        for name, value in attrs.items():
            assert_same(op.get_attr(name), value)


def test_function_attrs_survive_with_their_functions():
    source = tl.Graph()
    functions = [source.to_function(f"f{n}", [], [source.constant(n)]) for n in (0, 1)]
    attrs = {"Tout": [tl.int32], "branches": functions, "_other": functions[0]}
    for op in before_and_after_export(tl.Graph().add_operation("Case", [1, []], attrs)):
        assert [ref.name for ref in op.get_attr("branches")] == ["f0", "f1"]
        assert op.get_attr("_other").name == "f0"
        assert tl.Session(op.graph).run(op) == 1


def test_an_empty_list_is_exported_as_a_list():
    op = tl.Graph().add_operation("Bucketize", [1.0], {"boundaries": []})
    assert op.node_def.attr["boundaries"].WhichOneof("value") == "list"
