"""Valid calls of ops, for the fuzzers to start from: few random calls get past an op's checks.

`python -m fuzz.recorded` records them again, from what the tests of the ops run.
"""

import gzip
import random
from collections import defaultdict
from functools import cache
from pathlib import Path
from unittest import mock

import tensorlet as tl
from tensorlet.core import proto
from tensorlet.core.kernel import Kernel
from tensorlet.core.resources import Cell
from tensorlet.formats import wire

CALLS = Path(__file__).with_name("calls.pb.gz")
"""A GraphDef for each call, whose last node is the op."""
_TESTS = ("tests/ops", "tests/models/tflite/test_operators.py")
_CALLS_PER_OP = 4
_MOST_BYTES = 1500


@cache
def _stored():
    data, calls = memoryview(gzip.decompress(CALLS.read_bytes())), defaultdict(list)
    for _, _, start, end in wire.fields(data):
        graph_def = proto.GraphDef.FromString(bytes(data[start:end]))
        calls[graph_def.node[-1].op].append(graph_def)
    return dict(calls)


def op_types():
    return sorted(_stored())


def some_call(op_type, seed):
    """Its attrs, and the dtype and value of each input. A resource has its variable's value."""
    graph = tl.Graph()
    graph.import_graph_def(random.Random(seed).choice(_stored()[op_type]))
    op = graph.operations[-1]
    sources = [x.op.control_inputs[0].outputs[0] if x.op.control_inputs else x for x in op.inputs]
    return dict(op.attrs), [(x.dtype, x.op.attrs["value"]) for x in sources]


def _as_graph(kernel, inputs):
    """None for a call with functions, references or resources other than variables."""
    signature = kernel.signature
    if signature.function_attrs or signature.has_ref or not kernel.input_dtypes or kernel.is_call:
        return None
    graph, flat = tl.Graph(), []
    for dtype, array in zip(kernel.input_dtypes, inputs):
        cell = array.flat[0] if dtype is tl.resource and array.size == 1 else None
        if isinstance(cell, Cell) and cell.value is not None and cell.dtype.kind != "handle":
            value = graph.constant(cell.value, cell.dtype).op
            handle = graph.add_operation(
                "Placeholder", [], {"dtype": dtype}, control_inputs=[value]
            )
            flat += handle.outputs
        elif dtype.kind == "handle" or array.size > _MOST_BYTES:
            return None
        else:
            flat.append(graph.constant(array, dtype))
    graph.insert(signature, kernel.attrs, "op", flat)
    return graph.as_graph_def().SerializeToString(deterministic=True)


def record():
    import pytest

    seen, compute = defaultdict(dict), Kernel.compute

    def noting(kernel, context, inputs):
        results = compute(kernel, context, inputs)
        calls = seen[kernel.signature.name]
        if len(calls) < 40 and all(y.size for y in results[:1]):
            calls[repr(kernel.attrs), *(x.shape for x in inputs)] = kernel, list(inputs)
        return results

    with mock.patch.object(Kernel, "compute", noting):
        pytest.main(["-q", *_TESTS])
    pieces = []
    for name, calls in sorted(seen.items()):
        graphs = [_as_graph(*call) for call in calls.values()]
        small = [data for data in graphs if data and len(data) < _MOST_BYTES * 2]
        pieces += random.Random(name).sample(small, min(len(small), _CALLS_PER_OP))
    CALLS.write_bytes(gzip.compress(b"".join(wire.delimited(1, x) for x in pieces), mtime=0))


if __name__ == "__main__":
    record()
