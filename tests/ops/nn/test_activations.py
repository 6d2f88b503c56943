import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

X = np.array([-2.0, -0.5, 0.25, 3.0, 7.0])
VALUES = {
    "Relu": [0, 0, 0.25, 3, 7],
    "Relu6": [0, 0, 0.25, 3, 6],
    "LeakyRelu": [-0.4, -0.1, 0.25, 3, 7],
    "Elu": [-0.864665, -0.393469, 0.25, 3, 7],
    "Selu": [-1.520166, -0.691758, 0.262675, 3.152103, 7.354907],
    "Softplus": np.log(1 + np.exp(X)),
    "Softsign": [-2 / 3, -1 / 3, 0.2, 0.75, 0.875],
    "Softmax": np.exp(X) / np.exp(X).sum(),
    "LogSoftmax": X - np.log(np.exp(X).sum()),
    "L2Loss": 31.15625,
}


@pytest.mark.parametrize("name", VALUES)
def test_value_and_gradient(name):
    assert_close(run_op(name, np.float32(X)), VALUES[name])
    check_gradient(name, X)


@pytest.mark.parametrize("name", list(VALUES)[:7])
def test_gradient_op(name):
    check_gradient(f"{name}Grad", X[::-1], X, wrt=(0, 1))
    assert_decomposes(f"{name}Grad", X[::-1], X)


@pytest.mark.parametrize("name", ["Elu", "Selu", "Softplus", "Softsign", "LogSoftmax", "L2Loss"])
@pytest.mark.parametrize("values", [X, [-1e-7], [-30], [200, -200]])
def test_decomposition_keeps_small_and_large_values(name, values):
    assert_decomposes(name, np.float32(values))


def test_cross_entropies():
    logits, labels = np.log([[1.0, 3.0], [1.0, 1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
    for name, given in (("Softmax", labels), ("SparseSoftmax", np.int32([1, 0]))):
        loss, slope = run_op(f"{name}CrossEntropyWithLogits", logits, given)
        assert_close(loss, -np.log([0.75, 0.5]))
        assert_close(slope, [[0.25, -0.25], [-0.5, 0.5]])
        check_gradient(f"{name}CrossEntropyWithLogits", logits, given, outputs=(0, 1))
    check_gradient("SoftmaxCrossEntropyWithLogits", logits, labels, wrt=(1,))
    assert_decomposes("SoftmaxCrossEntropyWithLogits", logits, labels)
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"label 2 is outside \[0, 2\)"):
        run_op("SparseSoftmaxCrossEntropyWithLogits", logits, [0, 2])


@pytest.mark.parametrize(("layout", "shape"), [("NHWC", (3,)), ("NCHW", (3, 1))])
def test_bias(layout, shape):
    x, bias = Numbers()(2, 3, 3), np.array([1.0, 2.0, 3.0])
    assert_close(run_op("BiasAdd", x, bias, data_format=layout), x + bias.reshape(shape))
    assert_close(run_op("BiasAddV1", x, bias), x + bias)
    check_gradient("BiasAdd", x, bias, wrt=(0, 1), data_format=layout)
    check_gradient("BiasAddGrad", x, data_format=layout)
    assert_decomposes("BiasAdd", x, bias, data_format=layout)
    assert_decomposes("BiasAddGrad", x, data_format=layout)


def test_a_half_precision_slope_is_rounded_first():
    x = np.float16([-1.106, -0.2112, -0.831])
    assert (run_op("LeakyRelu", x, alpha=0.3) == x * np.float16(0.3)).all()
    assert (x * np.float16(0.3) != (x.astype("f") * 0.3).astype("e")).any()
