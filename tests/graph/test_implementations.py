"""Of the functions that implement one interface, the one that prefers the CPU runs."""

import pytest

import tensorlet as tl
from tensorlet import proto
from tensorlet import raw_ops as raw
from tests.support.graphs import evaluate

IMPLEMENTATIONS = {
    # x times 2, and its gradient, by way of one residual
    "any": (lambda x: [x * 2], lambda x: [x * 2, x * 0 + 2], lambda dy, slope: [dy * slope]),
    # x times 6, by way of two
    "cpu": (
        lambda x: [x * 6],
        lambda x: [x * 6, x * 0 + 2, x * 0 + 3],
        lambda dy, a, b: [dy * a * b],
    ),
}
PARTS = {
    "inference": None,
    "forward": "backward_function_name",
    "backward": "forward_function_name",
}


def graph_with_library(device="CPU"):
    graph_def = proto.GraphDef()
    for name, parts in IMPLEMENTATIONS.items():
        for (part, pairing), build in zip(PARTS.items(), parts):
            graph = tl.Graph()
            inputs = [graph.placeholder(tl.float32) for _ in range(build.__code__.co_argcount)]
            function = graph.to_function(f"{name}_{part}", inputs, build(*inputs))
            function.set_attr("api_implements", "scale")
            if name == "cpu":
                function.set_attr("api_preferred_device", device)
            if pairing:
                function.set_attr(pairing, "its other half")
            graph_def.library.function.append(function.definition)
    graph = tl.Graph()
    graph.import_graph_def(graph_def)
    return graph


@pytest.mark.parametrize(("device", "expected"), [("CPU", 60), ("GPU", 20)])
def test_a_call_and_its_gradient_take_the_implementation_for_the_cpu(device, expected):
    graph = graph_with_library(device)
    x = graph.constant(10.0)
    (y,) = graph.add_operation("any_inference", [x]).outputs
    assert evaluate([y, *tl.gradients(y, [x])]) == [expected, expected / 10]


def test_the_other_implementations_are_exported_with_a_function():
    function = graph_with_library().functions["any_inference"]
    graph, again = tl.Graph(), tl.Graph()
    raw.PartitionedCall([graph.constant(10.0)], Tout=[tl.float32], f=function, name="y")
    again.import_graph_def(graph.as_graph_def())
    assert tl.Session(again).run("y:0") == 60


def test_forward_and_backward_functions_are_swapped_together():
    graph = graph_with_library()
    y, slope = graph.add_operation("any_forward", [graph.constant(10.0)]).outputs
    (dx,) = graph.add_operation("any_backward", [y, raw.Identity(slope)]).outputs
    assert evaluate([y]) == [60]
    assert evaluate([y, dx]) == [60, 360]
    # The CPU's implementation has no such residual to give.
    assert evaluate([y, dx, slope]) == [20, 40, 2]
