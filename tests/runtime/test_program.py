import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.graph.body import Body
from tensorlet.runtime import program
from tensorlet.runtime.native import host
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, kernels_of, normal, plan_of, regions_of
from tests.support.ops import assert_close


def network(x):
    return raw.Softmax(raw.Relu(x @ normal(200, 300) / 9 + normal(300)) @ normal(300, 10) / 9)


def open_batch(function, width, **options):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None, width])
    with graph.as_default():
        y = function(x)
    return Runtime(**options).prepare(Body(graph, [x], [y]))


def test_auto_compiles_products_and_leaves_trifles_to_numpy():
    assert regions_of(plan_of(network, normal(1, 200), engine="auto"))
    assert not regions_of(plan_of(lambda x: x * 0.5 + 2, normal(3), engine="auto"))
    assert not regions_of(plan_of(network, normal(1, 200), engine="reference"))


def test_plans_are_cached_by_shape_and_bounded(monkeypatch):
    monkeypatch.setattr(program, "KEPT_PLANS", 2)
    monkeypatch.setattr(program, "PLAN_BYTES", 0)
    prepared = open_batch(network, 200)
    first = prepared.plan_for([normal(1, 200)])
    assert prepared.plan_for([normal(1, 200, seed=1)]) is first
    for batch in (2, 3):
        prepared.plan_for([normal(batch, 200)])
    assert prepared.plan_for([normal(1, 200)]) is not first


def test_a_new_batch_size_needs_no_new_kernel_and_shares_the_packed_weights():
    prepared = open_batch(network, 200, threads=1)
    plans = [prepared.plan_for([normal(batch, 200)]) for batch in (2, 7, 500)]
    assert set(kernels_of(plans[0])) == set(kernels_of(plans[1])) == set(kernels_of(plans[2]))
    packed = [{id(x) for x in getattr(plan, "_origin", plan)._arrays.values()} for plan in plans]
    assert packed[0] == packed[1] == packed[2]


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_derived_weights_follow_their_variable(engine):
    weights, x = tl.Variable(normal(8, 4), shape=tl.TensorShape(None)), normal(3, 8)
    prepared = open_batch(lambda x: x @ raw.Exp(weights), 8, engine=engine)
    for value in (normal(8, 4), normal(8, 4, seed=1), normal(8, 5)):
        weights.assign(value)
        assert_close(prepared.run([x])[0], x @ np.exp(value))


def test_work_after_a_shape_from_data_is_planned_from_the_shapes_that_arrive():
    weights = normal(64, 64)

    def function(x):
        kept = raw.GatherV2(x, raw.Where(x[:, 0] > 0)[:, 0], 0)
        return raw.Reshape(kept @ weights, [raw.Shape(kept)[0], 8, 8]) + 1

    prepared = open_batch(function, 64)
    for seed in range(3):
        x = normal(9, 64, seed=seed)
        assert_close(prepared.run([x])[0], (x[x[:, 0] > 0] @ weights).reshape(-1, 8, 8) + 1)
    tails = prepared.plan_for([x]).continuation._plans.values()
    assert all(len(tail.actions) == len(regions_of(tail)) == 1 for tail in tails)


@pytest.mark.parametrize("holder", [tl.constant, tl.Variable])
def test_weights_whose_shape_follows_from_other_weights_do_not_cut_the_plan(holder):
    weights, x = normal(64, 2000), normal(3, 64)
    stored = holder(weights)

    def function(x):
        return x @ raw.GatherV2(stored, raw.Where(stored[0] > 0)[:, 0], 1)

    assert_close(open_batch(function, 64).run([x], timeout=20)[0], x @ weights[:, weights[0] > 0])


@pytest.mark.parametrize("rows", [2, 3000])
def test_inputs_may_have_any_strides_and_results_belong_to_the_caller(rows):
    x = normal(200, 2 * rows).T[::2]
    prepared = open_batch(network, 200)
    first, second = prepared.run([x])[0], prepared.run([x.copy()])[0]
    np.testing.assert_array_equal(first, second)
    assert first.flags.writeable
    assert not np.shares_memory(first, second)


def test_many_threads_get_the_same_bits():
    prepared = open_batch(network, 200, threads=2)
    inputs = [normal(300, 200, seed=seed % 4) for seed in range(64)]
    expected = [prepared.run([x])[0] for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        for got, want in zip(pool.map(lambda x: prepared.run([x])[0], inputs), expected):
            np.testing.assert_array_equal(got, want)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_runs_gets_the_same_bits():
    prepared, x = open_batch(network, 200, threads=2), normal(300, 200)
    expected, stop = prepared.run([x])[0], threading.Event()

    def keep_running():
        while not stop.is_set():
            prepared.run([x])

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_running)
        children = []
        for _ in range(4):
            if not (child := os.fork()):
                os._exit(not np.array_equal(prepared.run([x])[0], expected))
            children.append(child)
        stop.set()
        running.result()
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4


def test_denormals_work_again_after_a_run():
    open_batch(network, 200).run([normal(2, 200)])
    assert np.float32(1e-38) / np.float32(10) > 0


def test_a_region_that_passes_max_memory_is_refused():
    with pytest.raises(tl.errors.ResourceExhaustedError, match="1,000,000"):
        open_batch(network, 200, max_memory=10**6).run([normal(2000, 200)])


def test_without_llvmlite_everything_runs_with_one_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    host._warn_once.cache_clear()
    prepared, reference = (open_batch(network, 200, engine=name) for name in ("auto", "reference"))
    with pytest.warns(UserWarning, match="llvmlite") as caught:
        results = [prepared.run([normal(batch, 200)])[0] for batch in (1, 2)]
    assert len(caught) == 1
    assert_close(results[1], reference.run([normal(2, 200)])[0])


@pytest.mark.parametrize("is_reused", [False, True])
@pytest.mark.parametrize(
    ("function", "length"),
    [
        (lambda x: ((x * 2 + 1) * 3 + 1) * 4 + 1, 1),
        (lambda x: tl.while_loop(lambda x: x[0] < 99, lambda x: (x * 2,), (x,)), 1),
        (raw.Tanh, 5000),
    ],
    ids=["chain", "loop", "long input"],
)
def test_light_work_is_compiled_only_if_it_is_reused(function, length, is_reused):
    x = np.ones(length, np.float32)
    prepared = Runtime().prepare(body_of(function, x), is_reused=is_reused)
    assert bool(regions_of(prepared.plan_for([x]))) == is_reused


def test_heavy_work_on_a_computed_branch_is_compiled():
    weights = normal(64, 64)

    def function(x):
        otherwise, then = raw.Switch(x, raw.Sum(x, [0, 1]) > 0)
        return raw.Merge([raw.MatMul(then, weights), raw.Atan2(otherwise, 1.0)])[0]

    x = abs(normal(4, 64))
    prepared = Runtime(engine="auto").prepare(body_of(function, x))
    np.testing.assert_allclose(prepared.run([x])[0], x @ weights, atol=1e-4)
    (tail,) = prepared.plan_for([x]).continuation._plans.values()
    assert len(tail.actions) == len(regions_of(tail)) == 1
    np.testing.assert_array_equal(prepared.run([-x])[0], np.arctan2(-x, 1))


def test_small_plans_are_kept_for_many_shapes():
    prepared = open_batch(lambda x: raw.Relu(x * 2), 4, engine="compiled")
    plans = [prepared.plan_for([normal(batch, 4)]) for batch in range(1, 100)]
    assert plans == [prepared.plan_for([normal(batch, 4)]) for batch in range(1, 100)]
