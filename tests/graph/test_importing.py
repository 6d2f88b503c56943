import numpy as np
import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError, UnimplementedError
from tensorlet.graph.importing import load_graph
from tests.support.graphs import evaluate, graph_def, imported, node_names

INT = "attr { key: 'T' value { type: DT_INT32 } }"
X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"


@pytest.fixture
def source():
    """neg = -scalar, after `first`; `feed` is unused."""
    graph = tl.Graph()
    graph.placeholder(tl.int32, name="feed")
    first = graph.add_operation("NoOp", name="first")
    scalar = graph.constant(3, name="scalar")
    attrs = {"_class": ["loc:@scalar"]}
    graph.add_operation("Neg", [scalar], attrs, name="neg", control_inputs=[first])
    return graph.as_graph_def()


def test_a_round_trip_changes_nothing(source):
    assert imported(source).as_graph_def() == source


@pytest.mark.parametrize("prefix", ["in", "in/"])
def test_prefix(source, prefix):
    graph = imported(source, prefix=prefix)
    assert node_names(graph) == ["in/feed", "in/first", "in/scalar", "in/neg"]
    assert graph.operation("in/neg").get_attr("_class") == [b"loc:@in/scalar"]


def test_input_map_and_returns(source):
    graph = tl.Graph()
    seven, control = graph.constant(7), graph.add_operation("NoOp")
    result = graph.import_graph_def(
        source,
        input_map={"scalar:0": seven, "^first": control, "fake:0": seven, "neg:1": seven},
        return_outputs=["neg:0", "scalar:0", "feed"],
        return_operations=["scalar"],
    )
    neg = graph.operation("neg")
    assert (neg.inputs, neg.control_inputs) == ([seven], [control])
    assert result.outputs == [neg.outputs[0], seven, graph.output("feed")]
    assert result.operations == [graph.operation("scalar")]
    assert result.unused_input_map_keys == ["fake:0", "neg:1"]
    assert evaluate(neg.outputs[0]) == -7


def test_control_dependencies_go_to_nodes_without_an_imported_input(source):
    graph = tl.Graph()
    before = graph.add_operation("NoOp")
    graph.import_graph_def(source, prefix="a", control_dependencies=[before])
    assert [op.name for op in before.control_outputs] == ["a/feed", "a/first", "a/scalar"]
    input_map = {"scalar": graph.constant(1), "^first": graph.operation("a/first")}
    graph.import_graph_def(source, prefix="b", input_map=input_map, control_dependencies=[before])
    assert graph.operation("b/neg").control_inputs == [graph.operation("a/first"), before]


def test_unique_names_and_prefixes(source):
    graph = imported(source)
    result = graph.import_graph_def(source, uniquify_names=True, return_operations=["neg"])
    assert result.operations[0].name == "neg_1"
    assert result.operations[0].inputs[0].name == "scalar_1:0"
    for expected in ("a/neg", "a_1/neg", "a_2/neg"):
        options = {"prefix": "a", "uniquify_prefix": True, "return_operations": ["neg"]}
        assert graph.import_graph_def(source, **options).operations[0].name == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefix": ""}, "already has a node 'neg'"),
        ({"prefix": "a:b"}, "not a node name"),
        ({"return_outputs": ["negg:0"]}, "Did you mean 'neg'"),
        ({"return_outputs": ["neg:1"]}, "lacks"),
        ({"return_operations": "neg"}, "list of names"),
        ({"input_map": {"scalar": 1.5}}, "must be int32"),
        ({"input_map": {"scalar": tl.Graph().constant(1)}}, "another graph"),
    ],
)
def test_a_failure_imports_nothing(source, options, message):
    graph = tl.Graph()
    graph.constant(1, name="neg")
    source.library.function.append(tl.Graph().to_function("f", [], []).definition)
    before = graph.as_graph_def()
    with pytest.raises(InvalidArgumentError, match=message):
        graph.import_graph_def(source, **{"prefix": "in", **options})
    assert graph.as_graph_def() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{X} {X}", "name of its own"),
        (f"node {{ name: 'y' op: 'Neg' input: 'z' {INT} }}", "'z' names no node"),
        (f"{X} node {{ name: 'y' op: 'Neg' input: 'x:1' {INT} }}", "lacks"),
        (f"{X} node {{ name: 'y' op: 'Neg' input: ['x', '^z'] {INT} }}", "control input 'z'"),
        (f"{X} node {{ name: 'y' op: 'Neg' input: ['x', 'x'] {INT} }}", "takes 1 inputs"),
        (f"{X} node {{ name: 'y' op: 'Neg' input: 'x' }}", "'T' is missing"),
        (
            f"{X} node {{ name: 'y' op: 'Neg' input: 'x' attr {{ key: 'T' value {{ i: 3 }} }} }}",
            "kind",
        ),
        (f"node {{ name: 'y' op: 'Neg' input: 'y' {INT} }}", "its own result"),
        (
            f"{X} node {{ name: 'y' op: 'Unpack' input: 'x' {INT} "
            "attr { key: 'num' value { i: 1000000000000 } } }",
            "cannot be a list of",
        ),
    ],
)
def test_a_damaged_graph_is_refused_by_node(text, message):
    with pytest.raises(InvalidArgumentError, match=message) as caught:
        imported(graph_def(text))
    assert caught.value.node_name in ("x", "y")


def test_loading_refuses_a_constant_of_another_dtype_than_its_value():
    definition = tl.Graph().constant(1).graph.as_graph_def()
    definition.node[0].attr["dtype"].type = tl.string.enum
    with pytest.raises(InvalidArgumentError, match="its dtype is string, but its value is int32"):
        load_graph(definition)


def test_an_op_name_cannot_steer_the_terminal():
    with pytest.raises(InvalidArgumentError) as caught:
        imported(graph_def(r"node { name: 'y' op: '\033[2J' input: 'absent' }"))
    assert str(caught.value).isprintable()


def test_bytes_that_are_no_graph_are_refused():
    with pytest.raises(InvalidArgumentError, match="not a valid GraphDef"):
        imported(b"\xff\xff\xff")


def test_nodes_keep_the_order_of_the_file():
    graph = imported(graph_def(f"node {{ name: 'y' op: 'Neg' input: 'x' {INT} }} {X}"))
    assert node_names(graph) == ["y", "x"]
    assert evaluate(graph.output("y"), {"x": 2}) == -2


@pytest.mark.parametrize(("producer", "shape"), [(0, None), (21, None), (22, [])])
def test_an_old_placeholder_with_an_empty_shape_takes_any(producer, shape):
    source = tl.Graph()
    source.placeholder(tl.int32, [], name="x")
    definition = source.as_graph_def()
    definition.versions.producer = producer
    assert imported(definition).output("x").shape == shape


def test_unknown_ops_and_attrs_import_and_survive_export():
    definition = graph_def(f"""{X}
        node {{ name: 'odd' op: 'FromTheFuture' input: 'x' attr {{ key: 'k' value {{ f: 2 }} }} }}
        node {{ name: 'y' op: 'Neg' input: 'odd:1' {INT}
                attr {{ key: 'new' value {{ shape {{ dim {{ size: -7 }} }} }} }} }}""")
    graph = imported(definition)
    assert graph.output("odd:1").dtype is tl.int32
    assert graph.as_graph_def().node[1:] == definition.node[1:]
    assert evaluate(graph.output("y"), {"odd:1": 4}) == -4
    with pytest.raises(UnimplementedError, match="FromTheFuture"):
        evaluate(graph.output("y"), {"x": 4})


def test_an_unreadable_constant_stops_only_a_run_that_needs_it():
    definition = graph_def("""node { name: 'list' op: 'Const'
        attr { key: 'dtype' value { type: DT_VARIANT } }
        attr { key: 'value' value { tensor { dtype: DT_VARIANT } } } }""")
    graph = imported(definition)
    assert graph.as_graph_def().node[:] == definition.node[:]
    with pytest.raises(UnimplementedError, match="variant"):
        evaluate(graph.output("list"))


def test_loading_defers_shape_faults_and_takes_decoded_constants():
    graph = tl.Graph()
    a, b = graph.constant([1, 2], name="a"), graph.constant([3, 4], name="b")
    graph.add_operation("AddV2", [a, b], name="sum")
    longer = np.arange(3, dtype=np.int32)
    loaded = load_graph(graph.as_graph_def(), constants={"b": longer})
    assert evaluate(loaded.output("b")).tolist() == [0, 1, 2]
    with pytest.raises(InvalidArgumentError, match="AddV2 'sum'"):
        evaluate(loaded.output("sum"))
