"""Generated programs give what JAX gives. `python -m fuzz stablehlo` draws many more."""

import pytest

from fuzz.stablehlo import check_damage, check_program
from tests.support.jax_programs import STEPS


@pytest.mark.parametrize("seed", range(len(STEPS)), ids=[step.__name__ for step in STEPS])
def test_each_step_agrees_with_jax(seed):
    check_program(seed + 100, [STEPS[seed]], engines=["reference"])


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_steps_agrees_with_jax(seed):
    check_program(seed)


def test_a_damaged_module_gives_one_of_our_errors_or_runs():
    for seed in range(15):
        check_damage(seed)
