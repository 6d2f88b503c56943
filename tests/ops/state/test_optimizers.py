import numpy as np
import pytest

import tensorlet as tl
from tests.support.state import OPTIMIZER_OPS, optimizer_step, run

# The variable and its slots after one step with a gradient of 0.5.
STEPPED = {
    "AdaMax": [0.5625, 0.875, 0.875],
    "Adadelta": [0.863069, 0.8125, 0.825],
    "Adagrad": [0.888197, 1.25],
    "AdagradDA": [-0.188375, 1.5, 1.25],
    "AdagradV2": [0.89944, 1.25],
    "Adam": [0.796884, 0.875, 0.90625],
    "AddSign": [0.90625, 0.875],
    "CenteredRMSProp": [0.363601, 0.3125, 0.8125, 0.636399],
    "Ftrl": [-0.164993, 1.25, 1.027864],
    "FtrlV2": [-0.256365, 1.25, 1.527864],
    "GradientDescent": [0.875],
    "Momentum": [0.75, 1.0],
    "PowerSign": [0.818126, 0.875],
    "ProximalAdagrad": [0.773739, 1.25],
    "ProximalGradientDescent": [0.75],
    "RMSProp": [0.370901, 0.8125, 0.629099],
    "AdamWithAmsgrad": [0.805556, 0.875, 0.90625, 1.0],
    "KerasMomentum": [1.375, 0.375],
}


def stepped(session, op_type, gradient, indices=(0,), times=1, **options):
    def make_value(name):
        return np.float64([0.25 if name == "mg" else 1] * (2 if "Sparse" in op_type else 1))

    step, variables = optimizer_step(
        op_type, make_value, np.float64(gradient), list(indices), **options
    )
    run(session, *(v.initializer for v in variables))
    for _ in range(times):
        run(session, step)
    return np.array([run(session, v.value) for v in variables])


@pytest.mark.parametrize("op_type", OPTIMIZER_OPS)
def test_one_step(session, op_type):
    values = stepped(session, op_type, [0.5])
    np.testing.assert_allclose(values[:, 0], STEPPED[op_type.split("Apply")[1]], atol=1e-6)
    if "Sparse" in op_type:
        assert set(values[:, 1]) <= {0.25, 1}


def test_a_repeated_row_takes_a_step_each_time(session):
    twice = stepped(session, "SparseApplyAdagrad", [0.5], [1], times=2)
    np.testing.assert_array_equal(stepped(session, "SparseApplyAdagrad", [0.5, 0.5], [1, 1]), twice)


def test_nesterov_momentum_looks_ahead(session):
    values = stepped(session, "ApplyMomentum", [0.5], use_nesterov=True)
    assert values.tolist() == [[1 - 0.25 * (0.5 + 0.5 * 1)], [1]]


@pytest.mark.parametrize(
    ("op_type", "gradient", "options", "message"),
    [
        ("ResourceApplyAdam", [1, 2], {}, "variable and gradient"),
        ("ApplyAdam", [1], {"scalars": {"lr": [1]}}, "lr must have rank 0"),
        ("SparseApplyRMSProp", [1], {"indices": [2]}, r"not in \[0, 2\)"),
        ("SparseApplyFtrl", [1], {"scalars": {"l1": -1}}, "l1 must be 0 or more"),
    ],
)
def test_faults(session, op_type, gradient, options, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        stepped(session, op_type, gradient, **options)
