from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.schedule import budget
from tests.support.engines import assert_compiles_right, kernels_of, normal

W = normal(16, 16) / 4


def unrolled(step, count):
    def function(x):
        states = [x]
        for index in range(count):
            states.append(step(states[-1], index))
        return states[1:]

    return function


@pytest.mark.parametrize(
    "first",
    [lambda x: x, lambda x: x @ W, lambda x: x - tl.reduce_mean(x, -1, keepdims=True)],
    ids=["elementwise", "product", "rows"],
)
def test_steps_with_constants_of_their_own_share_one_kernel(first):
    # At one step the two constants are equal, and one of them is the same at every step.
    function = unrolled(lambda x, i: tl.tanh(first(x) * (0.25 + i / 32) + 0.75), 20)
    plan = assert_compiles_right(function, normal(5, 16), threads=(1, 2))
    assert len(set(kernels_of(plan))) == 1


def test_a_few_variants_keep_their_constants_in_the_code():
    plan = assert_compiles_right(unrolled(lambda x, i: x * (i + 2.0), 2), normal(5, 16))
    assert not any(kernel.formula.parameters for kernel in kernels_of(plan))


def test_ever_new_formulas_run_on_a_bounded_number_of_kernels():
    functions = [raw.Neg, raw.Abs, raw.Tanh, raw.Relu]

    def step(x, index):
        for choice in np.random.default_rng(index).integers(4, size=6):
            x = functions[choice](x)
        return x + normal(5, 16, seed=index)

    with mock.patch.object(budget, "MAX_FUSED_FORMULAS", 3):
        plan = assert_compiles_right(unrolled(step, 40), normal(5, 16))
    assert len(set(kernels_of(plan))) == 3 + len(functions) + 1
