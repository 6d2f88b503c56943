"""Valid calls of ops, for the fuzzers to start from: few random calls get past an op's checks.

`python -m fuzz.recorded` records them again, from what the tests of the ops run. Given some
tests, it keeps the calls that it has, and adds those of the ops that have none.
"""

import gzip
import random
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tensorlet as tl
from fuzz.running import only_our_errors, run_node
from tensorlet import raw_ops as raw
from tensorlet.core import proto
from tensorlet.core.kernel import Kernel
from tensorlet.core.resources import Cell
from tensorlet.formats import wire

CALLS = Path(__file__).with_name("calls.pb.gz")
"""A GraphDef for each call, whose last node is the op. The others make its inputs."""
_TESTS = ("tests/ops", "tests/models/tflite/test_operators.py")
_CALLS_PER_OP = 4
_CANDIDATES_PER_OP = 40
_USUAL_BYTES = 3000
_MOST_BYTES = 50_000
_LONGEST_HISTORY = 200


@cache
def _stored():
    data, calls = memoryview(gzip.decompress(CALLS.read_bytes())), defaultdict(list)
    for _, _, start, end in wire.fields(data):
        graph_def = proto.GraphDef.FromString(bytes(data[start:end]))
        calls[graph_def.node[-1].op].append(graph_def)
    return dict(calls)


@cache
def _plain():
    """The calls whose inputs are constants, and resource variables that have a value."""
    calls = {name: [*filter(_is_plain, graphs)] for name, graphs in _stored().items()}
    return {name: graphs for name, graphs in calls.items() if graphs}


def _is_plain(graph_def):
    makers = graph_def.node[:-1]
    assigned = {node.input[0] for node in makers if node.op == "AssignVariableOp"}
    return bool(makers) and all(
        node.op in ("Const", "AssignVariableOp")
        or (node.op == "VarHandleOp" and node.name in assigned)
        for node in makers
    )


def op_types():
    """Those of which `some_call` has a call."""
    return sorted(_plain())


def some_call(op_type, seed):
    """Its attrs, and the dtype and value of each input. A resource has its variable's value."""
    op = _last_node(random.Random(seed).choice(_plain()[op_type]))
    # A handle's first consumer assigns it.
    sources = [x if x.op.type == "Const" else x.consumers[0].op.inputs[1] for x in op.inputs]
    return dict(op.attrs), [(x.dtype, y.op.attrs["value"]) for x, y in zip(op.inputs, sources)]


def some_node(op_type, seed):
    """A node that runs, in a graph of its own; None if none was recorded."""
    graphs = _stored().get(op_type)
    return _last_node(random.Random(seed).choice(graphs)) if graphs else None


def _last_node(graph_def):
    graph = tl.Graph()
    graph.import_graph_def(graph_def)
    return graph.operations[-1]


class _Variable(NamedTuple):
    """A variable's value, as a call found it."""

    dtype: Any
    value: Any
    is_ref: bool


class _Call(NamedTuple):
    kernel: Kernel
    inputs: list
    results: list


def _found(dtype, array):
    cell = array.flat[0] if array.dtype.hasobject and array.size == 1 else None
    if isinstance(cell, Cell) and cell.value is not None and cell.dtype.kind != "handle":
        value = cell.read()
        if not _holds_handles(value):
            return _Variable(cell.dtype, value.copy(), dtype is not tl.resource)
    return array


def _holds_handles(array):
    return array.dtype.hasobject and array.size and type(array.flat[-1]) is not bytes


def _handles(arrays):
    return {id(x.flat[-1]) for x in arrays if not isinstance(x, _Variable) and _holds_handles(x)}


def _with_its_past(history):
    """The last call, after those that made or may have changed the handles that it takes."""
    calls, needed = history[-1:], _handles(history[-1].inputs)
    for call in reversed(history[:-1] if needed else ()):
        touched = call.results if _handles(call.results) else call.inputs
        if needed & _handles(touched):
            calls.insert(0, call)
            needed |= _handles(call.inputs)
    return calls


def _as_graph(calls):
    """None if a call takes a function, a large tensor, or a handle from nowhere."""
    graph, made, earlier = tl.Graph(), {}, []

    def source(dtype, item):
        if isinstance(item, _Variable):
            attrs = {"dtype": item.dtype, "shape": item.value.shape}
            value = graph.constant(item.value, item.dtype)
            if item.is_ref:
                return raw.Assign(raw.VariableV2(**attrs), value)
            handle = raw.VarHandleOp(**attrs, shared_name=value.op.name)
            earlier.append(raw.AssignVariableOp(handle, value))
            return handle
        if _holds_handles(item):
            return made.get(id(item.flat[-1]))
        return graph.constant(item, dtype) if item.nbytes <= _MOST_BYTES else None

    for kernel, inputs, results in calls:
        if not inputs and _handles(results) & made.keys():
            continue  # Each plan looks a named resource up anew.
        with graph.as_default():
            flat = [source(*pair) for pair in zip(kernel.input_dtypes, inputs)]
        if kernel.is_call or any(x is None for x in flat):
            return None
        if any(x.dtype is not dtype for x, dtype in zip(flat, kernel.input_dtypes)):
            return None
        op = graph.insert(kernel.signature, kernel.attrs, kernel.signature.name, flat, earlier)
        made |= {id(x.flat[-1]): y for x, y in zip(results, op.outputs) if _holds_handles(x)}
        earlier = [op]
    return graph.as_graph_def()


def _replayed(calls):
    """The calls as the bytes of a GraphDef, if that is small and runs."""
    with only_our_errors():
        graph_def = _as_graph(calls)
        if graph_def is not None and graph_def.ByteSize() < _MOST_BYTES:
            run_node(_last_node(graph_def), {}, "reference")
            return graph_def.SerializeToString(deterministic=True)
    return None


def record(tests):
    import pytest

    seen, history, compute = defaultdict(dict), [], Kernel.compute

    def noting(kernel, context, inputs):
        found = [_found(*pair) for pair in zip(kernel.input_dtypes, inputs)]
        results = compute(kernel, context, inputs)
        if kernel.signature.name == "_Handle":
            return results
        history[:] = [*history[-_LONGEST_HISTORY:], _Call(kernel, found, results)]
        calls = seen[kernel.signature.name]
        if len(calls) < _CANDIDATES_PER_OP and all(y.size for y in results[:1]):
            past = _with_its_past(history)
            calls[repr(kernel.attrs), len(past), *(x.shape for x in inputs)] = past
        return results

    with mock.patch.object(Kernel, "compute", noting):
        pytest.main(["-q", *(tests or _TESTS)])
    kept = _stored() if tests else {}
    pieces = [x.SerializeToString(deterministic=True) for graphs in kept.values() for x in graphs]
    for name, calls in sorted(seen.items()):
        if name in kept:
            continue
        graphs = list(filter(None, map(_replayed, calls.values())))
        small = [data for data in graphs if len(data) < _USUAL_BYTES]
        graphs = small or sorted(graphs, key=len)[:1]
        pieces += random.Random(name).sample(graphs, min(len(graphs), _CALLS_PER_OP))
    CALLS.write_bytes(gzip.compress(b"".join(wire.delimited(1, x) for x in pieces), mtime=0))


if __name__ == "__main__":
    record(sys.argv[1:])
