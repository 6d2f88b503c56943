"""Hides shapes and values of a random graph from the planner, in ways that change no result."""

import numpy as np

import tensorlet as tl
from fuzz import graphs
from fuzz.drawing import dims
from fuzz.guards import guard_pages
from tensorlet import raw_ops as raw
from tensorlet.core.spec import SMALL


def _zero(d):
    """A zero that a plan cannot see: fed, in a variable, or worked out from a large constant."""
    kind = d.randrange(3)
    if kind == 0:
        return d.placeholder([], tl.int32)
    if kind == 1:
        handle = raw.VarHandleOp(dtype=tl.int32, shape=[], shared_name=f"zero{d.getrandbits(48)}")
        d.initializers.append(raw.AssignVariableOp(handle, 0))
        return raw.ReadVariableOp(handle, dtype=tl.int32)
    return raw.Sum(np.zeros(SMALL + 1, np.int32), 0)


def _hidden_lengths(d, x, shape):
    return raw.Reshape(x, _zero(d) + np.int32(shape))


def _hidden_rank(d, x, shape):
    return raw.Reshape(x, raw.Slice(np.int32(shape), [0], raw.Pack([_zero(d) + len(shape)])))


def _hidden_rows(d, x, shape):
    return raw.GatherV2(x, raw.Range(0, _zero(d) + shape[0], 1), 0) if shape else x


def _hidden_value(d, x, shape):
    return raw.GatherV2(raw.Pack([x, x]), _zero(d), 0)


def _switched(d, x, shape):
    sides = raw.Switch(x, raw.Equal(_zero(d), d.randrange(2)))
    return raw.Merge([raw.Identity(side) for side in sides])[0]


def _branched(d, x, shape):
    return tl.cond(raw.Equal(_zero(d), d.randrange(2)), lambda: raw.Identity(x), lambda: x)


def _looped(d, x, shape):
    trips = d.randrange(3) + (_zero(d) if d.chance(0.5) else 0)
    return tl.while_loop(lambda i, _: i < trips, lambda i, y: (i + 1, raw.Identity(y)), (0, x))[1]


def _listed(d, x, shape):
    items = raw.TensorListReserve(-1, 2, element_dtype=x.dtype)
    place = _zero(d) if d.chance(0.5) else 1
    items = raw.TensorListSetItem(items, place, x)
    return raw.TensorListGetItem(items, place, -1, element_dtype=x.dtype)


def _widened(d, x, shape):
    """No back end has float64, so this parts two regions."""
    return tl.cast(tl.cast(x, tl.float64), x.dtype) if x.dtype is tl.float32 else x


def _passed_on(d, x, shape):
    default = lambda x: raw.PlaceholderWithDefault(x, shape=tl.TensorShape(None))  # noqa: E731
    return d.choice((raw.Identity, raw.Snapshot, default))(x)


def _checked(d, x, shape):
    check = raw.Assert(raw.Equal(_zero(d), 0), [x])
    return d.graph.add_operation("Identity", [x], control_inputs=[check]).outputs[0]


_DISGUISES = (
    *(_hidden_lengths, _hidden_rank, _hidden_rows, _hidden_value, _switched, _branched),
    *(_looped, _listed, _widened, _passed_on, _checked),
)


def _disguise(d):
    """Gives the drawing a copy of its graph, with a disguise on some of the edges.

    Returns the copy of each input. Those that are now in `d.inputs` must be fed zero.
    """
    plain, d.graph = d.graph, tl.Graph()
    for function in plain.functions.values():
        d.graph.add_function(function)
    kinds, share = d.sample(_DISGUISES, d.choice((1, 2, 4))), d.choice((0.05, 0.15, 0.4))
    old_inputs, old_initializers = d.inputs, d.initializers
    d.inputs, d.initializers, new = [], [], {}

    def source(x, reader):
        found = new[x.op].outputs[x.index]
        can_hide = x.dtype.kind != "handle" and x.shape.is_fully_defined()
        if can_hide and reader not in old_initializers and d.chance(share):
            return d.choice(kinds)(d, found, dims(x))
        return found

    with d.graph.as_default():
        for op in plain.operations:
            inputs = [source(x, op) for x in op.inputs]
            controls = [new[other] for other in op.control_inputs]
            new[op] = d.graph.insert(op.signature, op.attrs, f"plain/{op.name}", inputs, controls)
    d.initializers += [new[op] for op in old_initializers]
    d.assignments = [new[op] for op in d.assignments]
    d.results = [new[y.op].outputs[y.index] for y in d.results]
    return {x: new[x.op].outputs[0] for x in old_inputs}


def check(seed):
    d = graphs.draw_graph(seed)
    runs = [graphs.draw_feeds(d, is_wild=False) for _ in range(2)]
    expected = graphs.run_all(d, runs, d.results, engine="reference")
    inner = graphs.run_all(d, runs, d.pool, engine="reference")
    scales = [graphs.scales_of(d, *outcomes) for outcomes in zip(expected, inner)]
    inputs = _disguise(d)
    zeros = dict.fromkeys(d.inputs, np.int32(0))
    runs = [zeros | {inputs[x]: value for x, value in feeds.items()} for feeds in runs]
    engine = d.choice(("compiled", "compiled", "auto", "auto", "reference"))
    with graphs.describing(d), guard_pages(at_end=d.chance(0.7)):
        found = graphs.run_all(d, runs, d.results, engine=engine, threads=1)
        for index, outcomes in enumerate(zip(expected, found, scales)):
            graphs.assert_agree(d.results, *outcomes, f"run {index} on {engine}")
