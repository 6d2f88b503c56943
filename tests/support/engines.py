"""Holds compiled code against the reference kernels."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet.compiler.native.target import TARGETS, runnable_targets
from tensorlet.graph.body import Body
from tensorlet.runtime import compiled
from tensorlet.runtime.compiled import RegionStep
from tensorlet.runtime.runtime import Runtime
from tests.support.ops import assert_close


def _all_targets():
    """Those that this CPU runs, and the wider ones as LLVM builds them of this CPU's vectors."""
    runnable = runnable_targets()
    host = next(iter(runnable.values()))
    of_host = {name: getattr(host, name) for name in ("cpu", "features", "calling_convention")}
    return [
        runnable.get(name) or replace(target, **of_host, is_emulated=True)
        for name, target in TARGETS.items()
        if target.architecture == host.architecture
    ]


ALL_TARGETS = _all_targets()
FLOAT_TARGETS = list({target.lanes: target for target in ALL_TARGETS}.values())
targets = st.sampled_from(FLOAT_TARGETS)


@contextmanager
def compiling_for(target):
    if target is None:
        yield
        return
    with mock.patch("tensorlet.runtime.program.find_target", return_value=target):
        yield


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def body_of(function, *arrays):
    """The graph of `function`, with a placeholder for each array."""
    graph = tl.Graph()
    inputs = [graph.placeholder(array.dtype, array.shape) for array in arrays]
    with graph.as_default():
        results = function(*inputs)
    return Body(graph, inputs, list(results) if isinstance(results, list | tuple) else [results])


def plan_of(function, *arrays, target=None, engine="compiled", threads=1):
    with compiling_for(target):
        program = Runtime(engine=engine, threads=threads).prepare(body_of(function, *arrays))
        return program.plan_for(arrays)


def regions_of(plan):
    return [step.action.region for step in plan.steps if isinstance(step.action, RegionStep)]


def kernels_of(plan):
    steps = (step for region in regions_of(plan) for step in region.table.steps)
    return [call.kernel for step in steps for group in step.groups for call in group.calls]


@contextmanager
def counting_fallbacks():
    """Gives a mock whose calls are the regions that ran again on NumPy."""
    with mock.patch.object(compiled, "run_reference", wraps=compiled.run_reference) as fallback:
        yield fallback


def assert_compiles_right(
    function, *arrays, target=None, tolerance=None, threads=(1,), falls_back=False
):
    """It becomes one region, with the reference's results and the same bits on any threads.

    Native code gives those results, unless the data is such that the region `falls_back`.
    """
    body = body_of(function, *arrays)
    expected = Runtime(engine="reference").prepare(body).run(arrays)
    first = None
    for count in threads:
        with compiling_for(target), counting_fallbacks() as fallback:
            program = Runtime(engine="compiled", threads=count).prepare(body)
            plan = program.plan_for(arrays)
            results = program.run(arrays)
        assert len(plan.steps) == len(regions_of(plan)) == 1, plan.reasons
        assert fallback.called == falls_back
        first = results if first is None else first
        for got, want, same in zip(results, expected, first, strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want, tolerance)
            assert got.tobytes() == same.tobytes()
    return plan


def assert_runs_right(function, *runs, left_to_numpy=()):
    """One plan gives the reference's results on each of these lists of inputs, or its error.

    Only ops of the types `left_to_numpy` are outside its regions.
    """
    body = body_of(function, *runs[0])
    reference, program = (Runtime(engine=x).prepare(body) for x in ("reference", "compiled"))
    plan = program.plan_for(runs[0])
    assert {op.type for op in plan.reasons} == set(left_to_numpy), plan.reasons
    for arrays in runs:
        try:
            expected = reference.run(arrays)
        except tl.errors.Error as error:
            with pytest.raises(type(error)):
                program.run(arrays)
            continue
        with counting_fallbacks() as fallback:
            results = program.run(arrays)
        assert not fallback.called
        for got, want in zip(results, expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert_close(got, want)
    return plan


def integer(number):
    return np.array(number, np.int32)


def repeat(trips, step, *start):
    """The last values of `step(i, *values)`."""
    loop = tl.while_loop(lambda i, *_: i < trips, lambda i, *v: (i + 1, *step(i, *v)), (0, *start))
    return loop[1:]
