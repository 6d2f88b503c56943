import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.pair_terms import JudgeWeights
from tensorlet.runtime.runtime import Runtime
from tests.backends.cpu.lowering.test_paired_gemm import PLAIN, TARGET
from tests.support.engines import body_of, compiling_for, normal, regions_of, steps_of
from tests.support.ops import assert_close

DEPTH, COLUMNS = 203, 221
WEIGHTS = normal(DEPTH, COLUMNS) / 14


def run(weights, x, layer=raw.MatMul, target=TARGET, threads=1):
    """The layer's result, and its plan, in a step that also writes the weights."""
    variable = tl.Variable(weights)

    @tl.function
    def step(x):
        y = layer(x, variable.read_value())
        variable.assign(0.5 * variable)
        return y

    with compiling_for(target):
        program = Runtime(engine="compiled", threads=threads).prepare(body_of(step, x))
        return program.run([x])[0], program.plan_for([x])


@pytest.mark.parametrize("transposes", [False, True])
def test_trained_weights_are_paired_with_the_same_bits_on_any_threads(transposes):
    def layer(x, w):
        return raw.MatMul(x, w, transpose_b=transposes) + normal(COLUMNS)

    x, weights = normal(131, DEPTH), WEIGHTS.T if transposes else WEIGHTS
    x[3], x[4, 5], x[6, 7] = 0, np.inf, np.nan
    y = run(weights, x, layer)[0]
    assert_close(y, x.astype("d") @ WEIGHTS + normal(COLUMNS))
    assert y.tobytes() == run(weights, x, layer, threads=2)[0].tobytes()
    assert y.tobytes() != run(weights, x, layer, PLAIN)[0].tobytes()


def changed(index, factor):
    weights = WEIGHTS.copy()
    weights[index] *= factor
    return weights


@pytest.mark.parametrize(
    "weights",
    [
        np.round(40 * WEIGHTS),
        np.sign(WEIGHTS) / 3,
        np.triu(WEIGHTS),
        changed(np.s_[200], 1e-3),
        changed(np.s_[:, -1], 1e-3),
        changed(np.s_[:, 100], 1e3),
        changed(np.s_[150, 150], np.nan),
        1e-20 * WEIGHTS,
    ],
)
def test_other_weights_get_plain_sums(weights):
    x = normal(131, DEPTH)
    np.testing.assert_array_equal(run(weights, x)[0], run(weights, x, target=PLAIN)[0])


def test_a_loop_prepares_its_weights_once():
    def layer(x, w):
        return tl.while_loop(lambda i, _: i < 12, lambda i, x: (i + 1, raw.Tanh(x @ w)), (0, x))[1]

    weights, x = WEIGHTS[:, :DEPTH], normal(16, DEPTH)
    y, plan = run(weights, x, layer)
    for _ in range(12):
        x = np.tanh(x.astype("d") @ weights)
    assert_close(y, x)
    assert [
        step.loop
        for step in steps_of(regions_of(plan)[0])
        if any(isinstance(x.kernel, JudgeWeights) for group in step.groups for x in group.calls)
    ] == [None]
