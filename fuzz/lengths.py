"""An executable with open lengths must give the bits of those that were planned for each shape."""

from unittest import mock

import numpy as np

import tensorlet as tl
from fuzz.drawing import LENGTHS, dims, some_target
from fuzz.graphs import describing, draw_feeds, draw_graph
from fuzz.guards import guard_pages
from tensorlet.runtime.families import Family
from tests.support.engines import FLOAT_TARGETS, compiling_for

RUNS = 6

_REFUSALS = (
    tl.errors.InvalidArgumentError,
    tl.errors.OutOfRangeError,
    tl.errors.ResourceExhaustedError,
)


def check(seed):
    d = draw_graph(seed)
    lengths = sorted({length for x in d.inputs for length in dims(x)[:-1] if length})
    changing = d.sample(lengths, min(len(lengths), d.choice((1, 1, 2))))
    runs = [_stretched(d, {old: d.choice(LENGTHS) for old in changing}) for _ in range(RUNS)]
    graph_def, names = d.graph.as_graph_def(), {x.op.name for x in d.inputs}
    for node in graph_def.node:
        for dim in node.attr["shape"].shape.dim[:-1] if node.name in names else ():
            dim.size = -1 if dim.size in changing else dim.size
    graph, precision = tl.Graph(), d.choice(("float32", "float32", "bfloat16", "int8"))
    options = {"threads": d.choice((1, 1, 2)), "precision": precision}
    graph.import_graph_def(graph_def)
    with describing(d), compiling_for(some_target(d, FLOAT_TARGETS)):
        with mock.patch.object(Family, "new_plan", return_value=None):
            expected = _outcomes(d, graph, runs, options)
        with guard_pages(at_end=d.chance(0.7)):
            outcomes = _outcomes(d, graph, runs, options)
        for feeds, want, got in zip(runs, expected, outcomes):
            np.testing.assert_equal(got, want, str({name: x.shape for name, x in feeds.items()}))


def _stretched(d, new_lengths):
    """Feeds whose axes have other lengths, but for the last, which weights usually fix."""
    feeds = draw_feeds(d, is_wild=d.chance(0.1))
    for x, value in feeds.items():
        for axis, old in enumerate(dims(x)[:-1]):
            if old in new_lengths and value.size:
                feeds[x] = feeds[x].take(np.arange(new_lengths[old]), axis, mode="wrap")
    return {x.name: value for x, value in feeds.items()}


def _outcomes(d, graph, runs, options):
    fetches, outcomes = [y.name for y in d.results], []
    initializers, assignments = ([op.name for op in ops] for ops in (d.initializers, d.assignments))
    with tl.Session(graph, engine="compiled", max_memory=64 << 20, **options) as session:
        for feeds in runs:
            session.run([], targets=initializers)
            try:
                outcomes.append(session.run(fetches, feeds, targets=assignments))
            except _REFUSALS:
                outcomes.append(None)
    return outcomes
