"""Adds loops and gradients to a TF_Graph."""

import ctypes
from itertools import count as count_from

from tensorlet.autodiff.graph_gradients import gradients
from tensorlet.capi import functions, handles, values
from tensorlet.capi.graphs import CGraph
from tensorlet.capi.shim.memory import WORD, Bytes, Record
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Output
from tensorlet.graph.tracing import fresh_name


class _WhileParams(Record):
    count: int
    condition: int
    condition_inputs: int
    condition_node: int
    condition_index: int
    body: int
    body_inputs: int
    body_outputs: int
    name: int


class _LoopPart(CGraph):
    """The graph of a loop's condition or body, which the client fills."""

    def __init__(self, parent: CGraph, initial: list[Output]) -> None:
        super().__init__()
        self.parent, self.initial = parent, initial
        self.inputs = [self.graph.placeholder(x.dtype, name="variable") for x in initial]
        self.input_pairs = self.pairs(self.inputs)
        self.output_pairs = ctypes.create_string_buffer(len(self.input_pairs))

    def function(self, stem: str, outputs: list[Output]) -> Function:
        for function in self.graph.functions.values():
            self.parent.graph.add_function(function)
        nodes = Body(self.graph, self.inputs, outputs).nodes_in_order()
        definition = functions.define(self, fresh_name(stem), nodes, self.inputs, outputs)
        return Function.from_definition(definition)


def TF_NewWhile(graph: CGraph, inputs: int, count: int, result: _WhileParams) -> None:
    if count < 1:
        raise InvalidArgumentError("a loop needs at least one variable")
    initial = graph.outputs_at(inputs, count)
    condition, body = _LoopPart(graph, initial), _LoopPart(graph, initial)
    result.count, result.condition_index = count, -1
    result.condition, result.body = condition.keep(), body.keep()
    result.condition_inputs = values.address_of(condition.input_pairs)
    result.body_inputs = values.address_of(body.input_pairs)
    result.body_outputs = ctypes.addressof(body.output_pairs)


def TF_AbortWhile(loop: _WhileParams) -> None:
    handles.delete(loop.condition)
    handles.delete(loop.body)


def TF_FinishWhile(loop: _WhileParams, outputs: Bytes) -> None:
    condition, body = _LoopPart.at(loop.condition), _LoopPart.at(loop.body)
    parent, initial = body.parent, body.initial
    try:
        name = values.text_at(loop.name)
        test = condition.outputs_at(loop + 3 * WORD, 1)
        updated = body.outputs_at(loop.body_outputs, len(initial))
        if not test[0].dtype.is_bool or test[0].spec.rank not in (0, None):
            raise InvalidArgumentError(f"a loop's condition is a single bool, not {test[0].spec}")
        if [x.dtype for x in updated] != [x.dtype for x in initial]:
            raise InvalidArgumentError("a loop's body must keep the dtypes of its variables")
        with parent.lock, parent.graph.transaction():
            attrs = {
                "cond": condition.function("cond", test),
                "body": body.function("body", updated),
            }
            op = parent.graph.add_operation("While", [initial], attrs, name=name)
        outputs.put(parent.pairs(op.outputs))
    finally:
        TF_AbortWhile(loop)


def TF_AddGradients(
    graph: CGraph, ys: int, y_count: int, xs: int, x_count: int, seeds: int, results: Bytes
) -> None:
    TF_AddGradientsWithPrefix(graph, None, ys, y_count, xs, x_count, seeds, results)


def TF_AddGradientsWithPrefix(
    graph: CGraph,
    prefix: str | None,
    ys: int,
    y_count: int,
    xs: int,
    x_count: int,
    seeds: int,
    results: Bytes,
) -> None:
    outputs, inputs = graph.outputs_at(ys, y_count), graph.outputs_at(xs, x_count)
    weights = graph.outputs_at(seeds, y_count) if seeds else None
    with graph.lock, graph.graph.transaction():
        inner, first = graph.graph, len(graph.graph.nodes)

        def is_taken(scope: str) -> bool:
            return any(f"{op.name}/".startswith(f"{scope}/") for op in inner.nodes)

        if prefix is None:
            names = (f"gradients_{number}" if number else "gradients" for number in count_from())
            prefix = next(name for name in names if not is_taken(name))
        elif is_taken(prefix):
            raise InvalidArgumentError(f"the graph already has nodes under the prefix {prefix!r}")
        found = gradients(outputs, inputs, weights)
        for x, gradient in zip(inputs, found):
            if gradient is None:
                raise InvalidArgumentError(f"the outputs have no gradient by {x.name!r}")
        # A gradient that is a seed or another tensor of the graph gets a node under the prefix too.
        dense = [inner.convert(gradient) for gradient in found]
        dense = [
            x if x.op.index >= first else inner.add_operation("Identity", [x]).outputs[0]
            for x in dense
        ]
        inner.move_into_scope(inner.nodes[first:], prefix)
    graph.note_change()  # Differentiating a call or a loop may have given it more outputs.
    results.put(graph.pairs(dense))
