import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError, ResourceExhaustedError
from tests.support.graphs import evaluate, function_def, imported, variable

TEMPLATE = """
    signature {
      name: 'Total' input_arg { name: 'xs' type_attr: 'T' number_attr: 'N' }
      output_arg { name: 'y' type_attr: 'T' }
      attr { name: 'T' type: 'type' } attr { name: 'N' type: 'int' } }
    node_def { name: 'add' op: 'AddN' input: 'xs'
      attr { key: 'T' value { placeholder: 'T' } } attr { key: 'N' value { placeholder: 'N' } } }
    ret { key: 'y' value: 'add:sum:0' }"""


def difference(name="difference"):
    graph = tl.Graph()
    a, b = graph.placeholder(tl.int32, name="A"), graph.placeholder(tl.int32, name="b/1")
    return graph.to_function(name, [a, b], [a - b, b])


def call(function, *inputs):
    graph = tl.Graph()
    graph.add_function(function)
    return graph.add_operation(function.name, inputs).outputs


def test_call_by_name_with_shapes():
    outputs = call(difference(), [5, 6], 2)
    assert [y.shape for y in outputs] == [[2], []]
    assert [y.tolist() for y in evaluate(outputs)] == [[3, 4], 2]


def test_names_are_tensorflows():
    graph = tl.Graph()
    definition = graph.to_function("f", [], [graph.constant(10, name="scalar10")]).definition
    (node,) = definition.node_def
    assert node.name == "scalar10_0"
    assert node.attr["value"].tensor.int_val == [10]
    assert dict(definition.ret) == {"scalar10": "scalar10_0:output:0"}
    signature = difference().definition.signature
    assert [arg.name for arg in signature.input_arg] == ["a", "b_1_0"]
    assert [arg.name for arg in signature.output_arg] == ["sub", "b_1"]


def test_a_definition_survives_export_and_import():
    function = difference()
    again = tl.Function.from_definition(function.definition.SerializeToString())
    assert again.definition == function.definition
    y, _ = call(again, 5, 2)
    assert evaluate(imported(y.graph.as_graph_def()).output(y.name)) == 3


def test_a_function_brings_those_that_it_calls():
    y, _ = call(difference(), 5, 2)
    (outer,) = call(y.graph.to_function("outer", [], [y * 10]))
    assert evaluate(imported(outer.graph.as_graph_def()).output(outer.name)) == 30


def test_an_inner_tensor_can_be_an_input():
    graph = tl.Graph()
    middle = graph.placeholder(tl.int32) + 1
    assert evaluate(call(graph.to_function("f", [middle], [middle * 2]), 4)) == [8]


def test_control_inputs_run():
    graph = tl.Graph()
    handle = graph.placeholder(tl.resource)
    write = graph.add_operation("AssignVariableOp", [handle, 5])
    done = graph.add_operation("Identity", [0], control_inputs=[write]).outputs[0]
    function = tl.Function.from_definition(graph.to_function("write", [handle], [done]).definition)
    assert function.definition.signature.is_stateful

    host = tl.Graph()
    host.add_function(function)
    target = variable(host, "v")
    session = tl.Session(host)
    session.run(host.add_operation("write", [target]))
    assert session.run(tl.raw_ops.ReadVariableOp(target, dtype=tl.int32)) == 5


@pytest.mark.parametrize(("is_lowered", "expected"), [(False, 5), (True, 0)])
def test_an_old_branch_runs_effects_that_no_result_needs_unless_it_is_lowered(is_lowered, expected):
    graph = tl.Graph()
    handle = variable(graph, "v")
    reset = tl.raw_ops.AssignVariableOp(handle, 0)
    read = tl.raw_ops.ReadVariableOp(handle, dtype=tl.int32)
    op = tl.cond(graph.constant(True), lambda: tl.raw_ops.AssignVariableOp(handle, 5), lambda: None)
    definition = graph.as_graph_def()
    definition.node[op.index].attr["_lower_using_switch_merge"].b = is_lowered
    for function in definition.library.function:
        function.control_ret.clear()
    session = tl.Session(imported(definition))
    session.run(reset.name)
    session.run(op.name)
    assert session.run(read.name) == expected


def test_bad_inputs_are_refused():
    graph = tl.Graph()
    x = graph.placeholder(tl.int32, name="x")
    for inputs, outputs, message in [
        ([], [-x], "need 'x'"),
        ([x, x], [x], "twice"),
        ([x], [tl.Graph().constant(1)], "another graph"),
        ([x.op], [x], "are tensors"),
        (x, x, "lists of tensors"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            graph.to_function("f", inputs, outputs)


def test_a_name_holds_one_function():
    graph = tl.Graph()
    graph.add_function(difference())
    graph.add_function(difference())
    with pytest.raises(InvalidArgumentError, match="another function 'difference'"):
        graph.add_function(graph.to_function("difference", [], []))
    with pytest.raises(InvalidArgumentError, match="name of the op 'Sub'"):
        graph.add_function(difference("Sub"))


def test_a_missing_attr_is_named():
    function = difference()
    function.set_attr("_noinline", True)
    with pytest.raises(InvalidArgumentError, match="Did you mean '_noinline'"):
        function.get_attr("noinline")


@pytest.mark.parametrize(("inputs", "total"), [([1, 2, 3], 6), ([0.5, 0.25], 0.75)])
def test_attr_placeholders_are_filled_in_by_each_call(inputs, total):
    assert evaluate(call(tl.Function.from_definition(function_def(TEMPLATE)), inputs)) == [total]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("add:sum:0", "add:total:0", "lacks"),
        ("key: 'y'", "key: 'z'", "nothing gives its result 'y'"),
        ("input: 'xs'", "input: 'zs'", "names no node"),
        ("placeholder: 'T'", "placeholder: 'U'", r"value for \$U"),
        ("attr { name: 'N' type: 'int' }", "", "needs an attr 'N'"),
    ],
)
def test_a_damaged_function_is_refused_by_name(old, new, message):
    function = tl.Function.from_definition(function_def(TEMPLATE.replace(old, new)))
    with pytest.raises(InvalidArgumentError, match=f"function 'Total'.*{message}"):
        evaluate(call(function, [1, 2]))


def test_endless_recursion_is_an_error():
    text = """
        signature { name: 'again' input_arg { name: 'x' type: DT_INT32 }
                    output_arg { name: 'y' type: DT_INT32 } }
        node_def { name: 'call' op: 'again' input: 'x' } ret { key: 'y' value: 'call:y:0' }"""
    with pytest.raises(ResourceExhaustedError, match="nested too deeply"):
        evaluate(call(tl.Function.from_definition(function_def(text)), 1))
