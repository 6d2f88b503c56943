"""Random graphs must give the same results compiled as on the reference kernels."""

import math
from contextlib import contextmanager, nullcontext

import numpy as np

import tensorlet as tl
from fuzz import control, makers
from fuzz.drawing import MOST_ELEMENTS, Drawing, dims, some_target
from fuzz.guards import guard_pages
from tests.support.engines import FLOAT_TARGETS, compiling_for, counting_fallbacks

TOLERANCE = 5e-5
"""As a share of the largest finite value that a result was computed from, since sums may cancel."""
RUNS = 3
"""Later runs meet used arenas and changed variables. The last may have NaN and infinity."""
WEIGHTS = makers.WEIGHTS | control.WEIGHTS


def draw_graph(seed):
    d = Drawing(seed)
    # Leaving kinds out at random makes rare neighbours meet more often.
    kinds = d.sample(list(WEIGHTS), d.choice((3, 5, 8, len(WEIGHTS))))
    weights = [WEIGHTS[kind] for kind in kinds]
    with d.graph.as_default():
        d.tensor()
        for make in d.choices(kinds, weights, k=d.randint(2, 10)):
            try:
                made = make(d)
            except tl.errors.InvalidArgumentError:
                if not d.allows_empty:
                    raise
                continue
            for y in made if isinstance(made, list) else [made]:
                is_small = math.prod(dims(y)) <= MOST_ELEMENTS and max(dims(y), default=0) < 2000
                is_wanted = d.allows_empty or 0 not in dims(y)
                (d.pool if is_small and is_wanted else d.results).append(y)
    d.results += [y for y in d.pool if not y.consumers or d.chance(0.1)]
    d.results += [d.pool[-1]] * d.choice((0, 0, 0, 1)) if d.results else d.pool[-1:]
    return d


def draw_feeds(d, *, is_wild):
    feeds = {}
    for x in d.inputs:
        if x.dtype.is_floating:
            value = d.array(dims(x))
            if is_wild and x.name not in d.finite:
                d.spoil(value)
        else:
            limit = d.index_limits.get(x.name, 2)
            is_bad = is_wild and d.chance(0.2)
            value = d.numbers.integers(-is_bad, limit + is_bad, dims(x)).astype(x.dtype.dtype)
        feeds[x] = np.asfortranarray(value) if value.ndim and d.chance(0.1) else value
    return feeds


def run_all(d, runs, fetches, **options):
    """For each run, its results or the class of its error."""
    outcomes = []
    with tl.Session(d.graph, **options) as session:
        session.run([], targets=d.initializers)
        for feeds in runs:
            try:
                outcomes.append(session.run(fetches, feeds, targets=d.assignments))
            except tl.errors.InvalidArgumentError as error:
                outcomes.append(type(error))
                session.run([], targets=d.initializers)  # It may have got to any assignment.
    return outcomes


def check(seed):
    d = draw_graph(seed)
    with describing(d):
        _compare_engines(d)


@contextmanager
def describing(d):
    try:
        yield
    except Exception as error:
        error.add_note(_described(d))
        raise


def _compare_engines(d):
    ends_wild = d.chance(0.7)
    runs = [draw_feeds(d, is_wild=ends_wild and index == RUNS - 1) for index in range(RUNS)]
    given = [[value.copy() for value in feeds.values()] for feeds in runs]
    expected = run_all(d, runs, d.results, engine="reference")
    inner = run_all(d, runs, d.pool, engine="reference")
    scales = [scales_of(d, *outcomes) for outcomes in zip(expected, inner)]
    target, engine = some_target(d, FLOAT_TARGETS), d.choice(("compiled",) * 5 + ("auto",))
    with compiling_for(target), guard_pages(at_end=d.chance(0.7)), counting_fallbacks() as fallback:
        alone = run_all(d, runs, d.results, engine=engine, threads=1)
    has_excuse = ends_wild or not all(map(_is_ordinary, [*expected, *inner]))
    assert has_excuse or not fallback.called, "a region left ordinary data to NumPy"
    with compiling_for(target), guard_pages(at_end=True) if d.chance(0.3) else nullcontext():
        shared = run_all(d, runs, d.results, engine=engine, threads=d.choice((2, 3, 4)))

    for index, (want, got, same) in enumerate(zip(expected, alone, shared)):
        for before, after in zip(given[index], runs[index].values()):
            assert before.tobytes() == after.tobytes(), "an input was changed"
        place = f"run {index} for {target.name}"
        assert_agree(d.results, want, got, scales[index], place)
        np.testing.assert_equal(same, got, err_msg=f"threads change {place}")


def _is_ordinary(outcome):
    return isinstance(outcome, list) and all(np.isfinite(array).all() for array in outcome)


def scales_of(d, results, inner):
    """For each result of one run, the largest value among it and the tensors that lead to it."""
    values = {}
    for tensors, outcome in ((d.results, results), (d.pool, inner)):
        values |= dict(zip(tensors, outcome)) if isinstance(outcome, list) else {}
    largest = {}
    for op in d.graph.operations:
        own = [_largest(values[y]) for y in op.outputs if y in values]
        largest[op] = max([0.0, *own, *(largest.get(x, 0.0) for x in op.predecessors())])
        for x in op.inputs:
            if x.is_ref or x.dtype is tl.resource:  # Later reads follow what is assigned.
                largest[x.op] = max(largest.get(x.op, 0.0), largest[op])
    return [largest[y.op] for y in d.results]


def assert_agree(results, want, got, scales, place):
    """Of two outcomes of one run."""
    if not (isinstance(want, list) and isinstance(got, list)):
        assert want is got, f"only one engine refuses {place}"
        return
    for y, a, b, scale in zip(results, want, got, scales, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{y.name} in {place}"
        limit = TOLERANCE * scale if y.dtype.is_floating else 0
        np.testing.assert_allclose(b, a, rtol=0, atol=limit, err_msg=f"{y.name} in {place}")


def _described(d):
    """The graph, a node to a line."""
    lines = []
    for op in d.graph.operations:
        if op.type != "Const":
            attrs = {name: op.get_attr(name) for name in op.node_def.attr if name not in "T dtype"}
            inputs = ", ".join(map(_spelled, op.inputs))
            lines.append(f"{op.name} {[str(y.shape) for y in op.outputs]} = ({inputs}) {attrs}")
    return "\n".join([*lines, f"results: {[y.name for y in d.results]}"])


def _spelled(x):
    if x.op.type != "Const":
        return x.name
    value = x.op.get_attr("value")
    return str(value.tolist()) if value.size <= 10 else f"constant{x.shape}"


def _largest(array):
    if array.dtype.kind != "f":
        return 1.0
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))
