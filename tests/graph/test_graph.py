import copy
import pickle

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError, NotFoundError
from tests.support.graphs import evaluate, imported, node_names


@pytest.fixture
def graph():
    return tl.Graph()


def test_type_and_count_attrs_are_inferred_and_defaults_filled_in(graph):
    x = graph.placeholder(tl.float64, [2, 2])
    total = graph.add_operation("AddN", [[x, x, x]])
    assert (total.get_attr("N"), total.get_attr("T")) == (3, tl.float64)
    assert graph.add_operation("MatMul", [x, x]).get_attr("transpose_a") is False


def test_an_op_that_cannot_run_can_be_built(graph):
    op = graph.add_operation("InfeedDequeue", [], {"dtype": tl.int32, "shape": [2]})
    assert op.outputs[0].dtype is tl.int32
    with pytest.raises(tl.errors.UnimplementedError, match="InfeedDequeue"):
        evaluate(op.outputs[0])


def test_names_are_made_unique(graph):
    for name in ("a", "a", "a_2", "a", None):
        graph.constant(1, name=name)
    assert node_names(graph) == ["a", "a_1", "a_2", "a_3", "Const"]


@pytest.mark.parametrize("name", ["list(int) empty,int", "ünï/<çode>", "a^b", "0"])
def test_a_name_may_hold_odd_characters(graph, name):
    graph.add_operation("Neg", [graph.constant(3, name=name)], name="neg")
    again = imported(graph.as_graph_def())
    assert again.operation("neg").inputs[0].op.name == name
    assert evaluate(again.output(f"{name}:0")) == 3


@pytest.mark.parametrize("name", ["a:0", "^a", "", 3])
def test_bad_names_are_refused(graph, name):
    with pytest.raises(InvalidArgumentError, match="not a node name"):
        graph.constant(1, name=name)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "error", "message"),
    [
        ("AddN", [[[1, 2], [1, 2, 3]]], None, InvalidArgumentError, r"\[2\].*\[3\]"),
        ("Neg", ["text"], None, InvalidArgumentError, "string"),
        ("Neg", [1, 2], None, InvalidArgumentError, "takes 1 inputs"),
        ("Neg", 1, None, InvalidArgumentError, "must be a list"),
        ("Matmul", [1, 2], None, NotFoundError, "Did you mean 'MatMul'"),
        ("MatMul", [1, 2], {"transpose_A": True}, InvalidArgumentError, "mean 'transpose_a'"),
        ("Cast", [1], None, InvalidArgumentError, "'DstT' is missing"),
        ("Pack", [[1]], {"axis": "0"}, InvalidArgumentError, "takes int"),
        ("Assign", [1, 2], None, InvalidArgumentError, "reference variable"),
    ],
)
def test_a_failed_call_changes_nothing(graph, op_type, inputs, attrs, error, message):
    graph.constant(0)
    before = graph.as_graph_def()
    with pytest.raises(error, match=message):
        graph.add_operation(op_type, inputs, attrs)
    assert graph.as_graph_def() == before
    assert graph.constant(0).op.name == "Const_1"


def test_a_failed_call_leaves_no_consumer_behind(graph):
    x = graph.placeholder(tl.float32, [2])
    with pytest.raises(InvalidArgumentError):
        graph.add_operation("AddN", [[x, np.ones(3, np.float32)]], control_inputs=[x])
    assert (x.consumers, x.op.control_outputs) == ([], [])


def test_tensors_of_two_graphs_do_not_mix(graph):
    with pytest.raises(InvalidArgumentError, match="another graph"):
        graph.constant(1) + tl.Graph().constant(2)


def test_operators_and_raw_ops_take_the_graph_from_their_inputs(graph):
    x = graph.placeholder(tl.float64, [2])
    y = tl.raw_ops.Maximum(x=2 * x - 1, y=[0, 0])
    assert (y.graph, y.dtype) == (graph, tl.float64)
    assert evaluate(y, {x: [0, 3]}).tolist() == [0, 5]


def test_raw_ops_take_the_keywords_of_tensorflows_python_api(graph):
    raw, x = tl.raw_ops, graph.constant([1, 0])
    column = raw.ExpandDims(input=raw.Select(condition=x > 0, x=x, y=x - 5), axis=1)
    assert evaluate(raw.Sum(input=raw.Squeeze(input=column, axis=[1]), axis=0)) == -4
    assert evaluate(raw.Split(axis=0, value=x, num_split=2)) == [1, 0]
    with pytest.raises(InvalidArgumentError, match="input 'condition' is missing"):
        raw.Where()


def test_the_default_graph_takes_ops_without_graph_inputs(graph):
    with graph.as_default():
        y = tl.raw_ops.AddV2(x=1, y=2)
    assert [op.type for op in graph.operations] == ["Const", "Const", "AddV2"]
    assert evaluate(y) == 3


def test_inspection(graph):
    x = graph.placeholder(tl.int32, name="x")
    first = graph.add_operation("NoOp", name="first")
    add = graph.add_operation("AddN", [[x, x]], name="add", device="/cpu:0", control_inputs=[first])
    assert (add.name, add.type, add.device) == ("add", "AddN", "/cpu:0")
    assert (add.inputs, add.outputs[0].name, add.outputs[0].index) == ([x, x], "add:0", 0)
    assert x.consumers == [tl.Input(add, 0), tl.Input(add, 1)]
    assert (add.control_inputs, first.control_outputs) == ([first], [add])
    assert (add.input_length("inputs"), add.output_length("sum")) == (2, 1)
    assert list(add.node_def.input) == ["x", "x", "^first"]
    assert graph.operations == [x.op, first, add]
    assert {add: 1}[graph.operation("add")] == 1
    assert graph.output("add") == graph.output("add:0") != x
    with pytest.raises(InvalidArgumentError, match="'inputs'"):
        add.input_length("input")
    with pytest.raises(NotFoundError, match="Did you mean 'add'"):
        graph.operation("addd")
    with pytest.raises(NotFoundError, match="has 1 outputs"):
        graph.output("add:1")


def test_adding_a_node_adds_exactly_its_node_def(graph):
    x = graph.placeholder(tl.int32)
    expected = graph.as_graph_def()
    expected.node.append(graph.add_operation("Neg", [x]).node_def)
    assert graph.as_graph_def() == expected


def test_shapes_are_inferred_through_unknowns_and_values(graph):
    x = graph.placeholder(tl.float32, [None, 3])
    anything = graph.placeholder(tl.float32)
    assert (x @ np.ones((3, 5), np.float32)).shape == [None, 5]
    assert (x + anything).shape.rank is None
    assert tl.raw_ops.Reshape(anything, tl.raw_ops.Shape(x)).shape == [None, 3]


def test_set_shape_merges(graph):
    x = graph.placeholder(tl.float32)
    for given, known in [(None, None), ([2, None],) * 2, ([2, 3],) * 2, ([None, None], [2, 3])]:
        x.set_shape(given)
        assert x.shape == known
    for conflict in ([2, 5], [2]):
        with pytest.raises(InvalidArgumentError, match="cannot set the shape"):
            x.set_shape(conflict)
    assert (-x).shape == [2, 3]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_deep_graph_with_functions_can_be_copied(graph, clone):
    x = graph.placeholder(tl.int32, name="x")
    x.set_shape([])
    (y,) = tl.while_loop(
        lambda i: i < x, lambda i: tl.cond(i < 2, lambda: i + 1, lambda: i * 2), [0 * x]
    )
    for _ in range(1200):
        y = -y
    new_x, new_y = clone((x, y))
    assert new_x.graph is new_y.graph is not graph
    assert new_x.shape == []
    assert new_x.graph.as_graph_def() == graph.as_graph_def()
    assert evaluate(new_y, {new_x: 5}) == 8


def test_consumers_stay_right_as_the_graph_grows_and_shrinks():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [2])
    first = graph.add_operation("AddV2", [x, x])
    assert x.consumers == [(first, 0), (first, 1)]
    second = graph.add_operation("Mul", [first.outputs[0], x], control_inputs=[first])
    with pytest.raises(tl.errors.InvalidArgumentError):
        graph.add_operation("AddV2", [x, [1.0, 2.0, 3.0]], control_inputs=[first])
    assert x.consumers == [(first, 0), (first, 1), (second, 1)]
    assert first.control_outputs == [second]
