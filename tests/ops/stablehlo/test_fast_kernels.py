"""The layers that JAX writes out reach the kernels that TensorFlow's ops for them reach."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.support.engines import kernels_of, left_to_numpy, normal, plan_of
from tests.support.jax_modules import call_exported, export

X, KERNEL = normal(2, 32, 4, 16), normal(1, 1, 16, 16)
ROWS = np.int32([1, 0, 1, 5])
LAYOUT = ("NHWC", "HWIO", "NHWC")


def layer_norm(x):
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum(0.0, jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean))
    return (x - mean) * lax.rsqrt(variance + 1e-6)


def convolution(x):
    y = lax.conv_general_dilated(x, KERNEL, (1, 1), "SAME", None, None, LAYOUT)
    return jax.nn.relu(y + KERNEL[0, 0, 0])


def attention(x):
    scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", x, x))
    return jnp.einsum("bhqk,bkhd->bqhd", scores, x)


def average_pool(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME") / 9


def kernel_names(function):
    exported = export(function, [X], ["b, ..."])
    plan = plan_of(lambda x: call_exported(exported, [x]), X)
    assert not left_to_numpy(plan)
    return [type(kernel).__name__ for kernel in kernels_of(plan)]


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (lambda x: jnp.einsum("bthd,nd->bthn", x, KERNEL[0, 0]), "Gemm"),
        (convolution, "Gemm"),
        (average_pool, "Windows"),
        (jax.nn.softmax, "Softmax"),
        (layer_norm, "RowFormula"),
    ],
)
def test_a_layer_is_one_kernel(function, kernel):
    assert set(kernel_names(function)) == {kernel}


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (lambda x: x[:, ROWS], "Gather"),
        (lambda x: x.at[ROWS].add(X[0]), "ScatterReduce"),
        (attention, "Attention"),
    ],
)
def test_a_layer_is_one_kernel_and_some_elementwise_work(function, kernel):
    assert set(kernel_names(function)) - {"Elementwise"} == {kernel}


def test_the_polynomials_of_gelu_become_one_op():
    exported = export(lambda x: jax.nn.gelu(x, approximate=False), [X])
    plan = plan_of(lambda x: call_exported(exported, [x]), X, engine="reference")
    assert len(left_to_numpy(plan)) < 8
