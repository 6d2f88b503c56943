"""Builds small graphs with variables of either kind."""

import itertools

import numpy as np

import tensorlet as tl
from tensorlet.core import registry
from tensorlet.core.dispatch import convert, raw

_names = itertools.count()

SCALARS = {
    "lr": 0.25,
    "alpha": 0.25,
    "l1": 0.125,
    "l2": 0.5,
    "l2_shrinkage": 0.25,
    "lr_power": -0.5,
    "beta1": 0.75,
    "beta2": 0.875,
    "beta1_power": 0.5,
    "beta2_power": 0.75,
    "beta": 0.75,
    "rho": 0.75,
    "momentum": 0.5,
    "epsilon": 0.125,
    "sign_decay": 0.5,
    "logbase": 0.75,
}
OPTIMIZER_OPS = sorted(
    name for name, rules in registry.all_rules().items() if hasattr(rules, "not_negative")
)


class Variable:
    """A handle with the nodes that initialise and read it."""

    def __init__(self, value, *, is_resource):
        value = convert(value)
        attrs = {"dtype": value.dtype, "shape": None, "shared_name": f"v{next(_names)}"}
        if is_resource:
            self.handle = raw.VarHandleOp(**attrs)
            self.initializer = raw.AssignVariableOp(self.handle, value)
            self.value = raw.ReadVariableOp(self.handle, dtype=value.dtype)
        else:
            self.handle = raw.VariableV2(**attrs)
            self.initializer = raw.Assign(self.handle, value, validate_shape=False)
            self.value = raw.Identity(self.handle)


def hidden(value):
    """A constant of which shape rules know nothing, so that faults show only in a run."""
    return raw.PlaceholderWithDefault(value, shape=None)


def optimizer_step(op_type, make_value, gradient, indices=None, scalars=None, **attrs):
    """The op, and its variables. `make_value(name)` gives the first value of each."""
    given = {name: np.array(x, gradient.dtype) for name, x in (SCALARS | (scalars or {})).items()}
    given |= {"grad": gradient, "delta": gradient, "indices": indices, "global_step": np.int64(3)}
    variables, inputs = [], []
    for arg in registry.signature_of(op_type).inputs:
        if arg.name in given:
            inputs.append(hidden(given[arg.name]))
        else:
            variables.append(Variable(make_value(arg.name), is_resource=not arg.is_ref))
            inputs.append(variables[-1].handle)
    return getattr(raw, op_type)(*inputs, **attrs), variables


def run(session, *items):
    """Runs outputs and ops together, and gives the outputs as Python values."""
    outputs = [item for item in items if isinstance(item, tl.Output)]
    targets = [item for item in items if not isinstance(item, tl.Output)]
    results = [result.tolist() for result in session.run(outputs, targets=targets)]
    return results[0] if len(results) == 1 else results


def check_linear(session, function, rows):
    """`function` picks these rows of a matrix (None: zeros), and its gradient puts them back."""
    matrix = np.arange(1.0, 7.0).reshape(3, 2)
    picker = np.array([[row == index for index in range(3)] for row in rows], float)
    weights = np.random.default_rng(0).normal(size=(len(rows), 2))
    x = session.graph.placeholder(tl.float64, [None, 2])
    y = function(x)
    (dx,) = tl.gradients([y], [x], [session.graph.constant(weights)])
    value, gradient = session.run([y, session.graph.convert(dx)], {x: matrix})
    np.testing.assert_array_equal(value, picker @ matrix)
    np.testing.assert_allclose(gradient, picker.T @ weights)
