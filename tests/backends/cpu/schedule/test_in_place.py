import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.gemm import Gemm
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, integer, kernels_of, normal, regions_of

SHAPE = (256, 64)


def address(variable):
    return variable.cell.value.ctypes.data


def descend(v, x, i):
    v.assign_sub(0.5 * (v - x))
    return x[0]


def cache(v, x, i):
    v.assign(raw.TensorScatterUpdate(v, tl.reshape(i, [1, 1]), x[:1]))
    return tl.matmul(v, x, transpose_b=True)


def reads_the_old_value_last(v, x, i):
    old = v.read_value()
    v.assign(old + x)
    return tl.matmul(old, x, transpose_b=True) + old[:, :1]


def returns_a_view_of_the_old_value(v, x, i):
    old = v.read_value()
    v.assign(old * x)
    return old[3:5]


def program_of(step, engine):
    v = tl.Variable(normal(*SHAPE))
    traced = tl.function(lambda x, i: step(v, x, i))
    return v, Runtime(engine=engine).prepare(body_of(traced, normal(*SHAPE), integer(0)))


@pytest.mark.parametrize(
    "step", [descend, cache, reads_the_old_value_last, returns_a_view_of_the_old_value]
)
def test_state_keeps_its_memory_and_the_reference_results(step):
    (v, program), (expected, reference) = (program_of(step, x) for x in ("compiled", "reference"))
    addresses = []
    for turn in range(4):
        inputs = [normal(*SHAPE, seed=turn), integer(turn)]
        np.testing.assert_allclose(program.run(inputs)[0], reference.run(inputs)[0], atol=1e-3)
        addresses.append(address(v))
    assert len(set(addresses[1:])) == 1
    np.testing.assert_allclose(v.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("step", [descend, cache])
def test_a_value_that_someone_holds_does_not_change(step):
    v, program = program_of(step, "compiled")
    for turn in range(3):
        held = v.read_value()
        before = held.numpy().copy()
        program.run([normal(*SHAPE, seed=turn + 1), integer(turn)])
        np.testing.assert_array_equal(held.numpy(), before)
        assert not np.array_equal(v.numpy(), before)


def test_a_bad_index_leaves_the_state_as_it_was():
    v, program = program_of(cache, "compiled")
    program.run([normal(*SHAPE), integer(0)])
    before = v.numpy().copy()
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"TensorScatterUpdate.*out of range"):
        program.run([normal(*SHAPE, seed=1), integer(256)])
    np.testing.assert_array_equal(v.numpy(), before)


@pytest.mark.parametrize("shape", [(301, 256), (7, 43, 256)])
def test_a_large_variable_takes_a_product_in_its_own_memory(shape):
    speed, x, dy = tl.Variable(normal(*shape)), normal(9, 301), normal(9, 256)
    expected, addresses = speed.numpy().copy(), []

    @tl.function
    def step(x, dy):
        speed.assign(0.9 * speed + tl.reshape(tl.matmul(x, dy, transpose_a=True), shape))

    for _ in range(4):
        step(x, dy)
        expected = 0.9 * expected + (x.T @ dy).reshape(shape)
        addresses.append(address(speed))
    assert len(set(addresses[1:])) == 1
    np.testing.assert_allclose(speed.numpy(), expected, atol=1e-4)


def test_a_training_step_reads_saved_tensors_apart_from_its_gemms():
    total, saved = tl.Variable(normal(300, 256)), [normal(300, 256, seed=seed) for seed in (1, 2)]
    x, w, expected = normal(300, 9), normal(9, 256), total.numpy().copy()

    def step(x, w, first, second):
        dx = x @ w * first + second
        total.assign_add(dx)
        return dx

    program = Runtime(engine="compiled").prepare(body_of(tl.function(step), x, w, *saved))
    (dx,) = program.run([x, w, *saved])
    np.testing.assert_allclose(dx, x @ w * saved[0] + saved[1], atol=1e-4)
    np.testing.assert_allclose(total.numpy(), expected + dx, atol=1e-5)
    kernels = kernels_of(program.plan_for([x, w, *saved]))
    assert not any(x.formula.operands for x in kernels if isinstance(x, Gemm))


def test_a_weight_gets_its_gradient_before_the_layers_below_it():
    weights = [tl.Variable(normal(128, 128, seed=seed) / 12) for seed in range(4)]

    def step(x):
        with tl.GradientTape() as tape:
            for weight in weights:
                x = tl.math.tanh(x @ weight)
        for weight, gradient in zip(weights, tape.gradient(x, weights)):
            weight.assign_sub(gradient)
        return x

    x = normal(40, 128)
    (region,) = regions_of(Runtime().prepare(body_of(tl.function(step), x)).plan_for([x]))
    labels = [label for label in dict.fromkeys(region.table.labels) if "MatMul" in label.ops]
    is_for_weight = ["[128,128]" in label.result for label in labels]
    assert is_for_weight[4:] == [True, False] * 3 + [True]
