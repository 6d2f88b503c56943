import numpy as np
import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError
from tests.support.graphs import evaluate
from tests.support.ops import check_gradient, run_op

X = np.array([[1.0, 2.0]])
DIFFERENTIABLE = [
    ("Identity", {}),
    ("Snapshot", {}),
    ("GuaranteeConst", {}),
    ("DeepCopy", {}),
    ("DebugGradientIdentity", {}),
    ("_EagerConst", {}),
    ("EnsureShape", {"shape": [None, 2]}),
    ("PlaceholderWithDefault", {"shape": [1, None]}),
]


@pytest.mark.parametrize(
    ("op_type", "attrs"), [*DIFFERENTIABLE, ("StopGradient", {}), ("PreventGradient", {})]
)
def test_the_input_is_passed_on(op_type, attrs):
    assert run_op(op_type, X, **attrs).tolist() == X.tolist()


@pytest.mark.parametrize(("op_type", "attrs"), DIFFERENTIABLE)
def test_gradients(op_type, attrs):
    check_gradient(op_type, X, **attrs)


def test_identity_n_const_and_no_op():
    assert run_op("IdentityN", [1, "a"]) == [1, b"a"]
    check_gradient("IdentityN", [X, X], wrt=(0, 1), outputs=(0, 1))
    for op_type in ("Const", "HostConst"):
        assert run_op(op_type, value=X, dtype=tl.float64).tolist() == X.tolist()
    assert run_op("NoOp") == []


def test_ensure_shape_checks_at_run_time():
    with pytest.raises(InvalidArgumentError, match=r"\[1,2\] and \[\?,3\]"):
        run_op("EnsureShape", X, shape=[None, 3])


@pytest.mark.parametrize("op_type", ["Placeholder", "PlaceholderV2"])
def test_a_placeholder_must_be_fed(op_type):
    x = tl.Graph().add_operation(op_type, [], {"dtype": tl.int32, "shape": []}, name="x")
    assert evaluate(x, {x: 3}) == 3
    with pytest.raises(InvalidArgumentError, match="'x'"):
        evaluate(x)
