import pytest

import tensorlet as tl
from tests.support.graphs import imported


def test_a_captured_variable_is_exported_with_an_op_that_assigns_its_value():
    weight = tl.Variable([1.0, 2.0], name="weight")
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [], name="x")
    y = x * weight + weight
    session = tl.Session(imported(graph.as_graph_def()))
    session.run("weight/Assign")
    assert session.run(y.name, {"x": 2}).tolist() == [3, 6]


@pytest.mark.parametrize(("given", "written"), [("cpu:0", "/device:CPU:0"), ("/gpu:1", "/gpu:1")])
def test_a_short_device_name_is_written_as_tensorflow_reads_it(given, written):
    assert tl.Graph().add_operation("NoOp", device=given).node_def.device == written
