"""Holds compiled code against the reference kernels."""

import weakref
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet.backends.cpu import region as compiling
from tensorlet.backends.cpu.schedule.table import encode
from tensorlet.executable.schema import Host, Store
from tensorlet.executable.target import TARGETS, runnable_targets
from tensorlet.executable.verifier import verify
from tensorlet.graph.body import Body
from tensorlet.passes.inline import inline
from tensorlet.passes.lower import STORED_DTYPES, lower
from tensorlet.passes.pipeline import tracing
from tensorlet.passes.walk import Capabilities
from tensorlet.runtime import plan as plans
from tensorlet.runtime.native.region import Region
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
    return [x.region for x in plan.actions if isinstance(getattr(x, "region", None), Region)]


_scheduled = {}


def _encode_and_remember(steps, target, threads):
    table = encode(steps, target, threads)
    _scheduled[id(table.words)] = list(steps)
    weakref.finalize(table.words, _scheduled.pop, id(table.words))
    return table


# A table holds only words, and tests ask about the steps and kernels that those came from.
compiling.encode = _encode_and_remember


def steps_of(region):
    return _scheduled[id(region.table.words)]


def kernels_of(plan):
    steps = (step for region in regions_of(plan) for step in steps_of(region))
    return [call.kernel for step in steps for group in step.groups for call in group.calls]


def kinds_of_step(plan):
    return [type(getattr(action, "region", action)).__name__ for action in plan.actions]


def left_to_numpy(plan):
    """The types of the nodes outside its regions, apart from loads of variables."""
    works = [step.work for step in plan.executable.main.steps]
    return [work.node.type for work in works if isinstance(work, Host | Store)]


@contextmanager
def counting_fallbacks():
    """Gives a mock whose calls are the regions that ran again on NumPy."""
    with mock.patch.object(plans, "run_reference", wraps=plans.run_reference) as fallback:
        yield fallback


def assert_compiles_right(function, *arrays, target=None, tolerance=None, threads=(1,)):
    """It becomes one region, with the reference's results and the same bits on any threads."""
    body = body_of(function, *arrays)
    expected = Runtime(engine="reference").prepare(body).run(arrays)
    first = None
    for count in threads:
        with compiling_for(target), counting_fallbacks() as fallback, tracing():
            program = Runtime(engine="compiled", threads=count).prepare(body)
            plan = program.plan_for(arrays)
            results = program.run(arrays)
        verify(plan.executable)
        assert len(plan.actions) == len(regions_of(plan)) == 1, plan.executable.reasons
        assert not fallback.called
        first = results if first is None else first
        for got, want, same in zip(results, expected, first, strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want, tolerance)
            assert got.tobytes() == same.tobytes()
    return plan


def assert_runs_right(function, *runs, on_numpy=()):
    """One plan gives the reference's results on each of these lists of inputs, or its error.

    Only ops of the types `on_numpy` are outside its regions.
    """
    body = body_of(function, *runs[0])
    reference, program = (Runtime(engine=x).prepare(body) for x in ("reference", "compiled"))
    with tracing():
        plan = program.plan_for(runs[0])
    verify(plan.executable)
    assert set(left_to_numpy(plan)) == set(on_numpy), plan.executable.reasons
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


def repeat(iterations, step, *start):
    """The last values of `step(i, *values)`."""
    loop = tl.while_loop(
        lambda i, *_: i < iterations, lambda i, *v: (i + 1, *step(i, *v)), (0, *start)
    )
    return loop[1:]


def lowered_body(body, runtime, takes=lambda op: True):
    """For a back end that runs what it `takes`."""
    specs, back_end = (
        [x.spec for x in body.inputs],
        Capabilities(STORED_DTYPES, lambda op, _: takes(op)),
    )
    return lower(inline(body, runtime.context), specs, runtime.context, back_end).body
