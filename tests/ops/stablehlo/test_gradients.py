"""Gradients through a module are those of `jax.grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tensorlet as tl
from tests.support.jax_modules import assert_like_jax, call_exported, export

X = np.random.default_rng(0).normal(size=(2, 5, 5, 3)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(3, 3)).astype(np.float32)
ROWS = np.int32([4, 1, 1, 7])


def convolution(x, w):
    kernel, layout = jnp.stack([w, -w])[None], ("NHWC", "HWIO", "NHWC")
    x = jax.nn.relu(lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout))
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
    return lax.conv_transpose(x, kernel, (2, 2), "SAME")


def attention(x, w):
    x = jax.nn.standardize(jax.nn.gelu(x @ w, approximate=False))
    return jax.nn.dot_product_attention(x, x, x, is_causal=True)


def indexing(x, w):
    x = x.at[:, ROWS, 0].add(w[0]).at[:, 2].set(w[1]).cumsum(1)
    return jnp.sort(lax.pad(x, w[2, 2], [(0, 0, 0), (1, -1, 1), (0, 0, 0), (0, 0, 0)]))[:, ROWS[:3]]


def control(x, w):
    def step(state, row):
        state = lax.cond(row.sum() > 0, jnp.tanh, jnp.sin, state @ w + row)
        return state, state * 2

    return lax.scan(step, x[:, 0], x.swapaxes(0, 1))[1]


def loss(network):
    return lambda x, w: jnp.sin(network(x, w)).sum()


def by_tape(exported):
    inputs = [tl.constant(X), tl.constant(W)]
    with tl.GradientTape() as tape:
        tape.watch(inputs)
        (y,) = call_exported(exported, inputs)
    return tape.gradient(y, inputs)


def by_graph(exported):
    with tl.Graph().as_default() as graph:
        x, w = graph.placeholder(tl.float32, [None, 5, 5, 3]), graph.placeholder(tl.float32, [3, 3])
        gradients = tl.gradients(call_exported(exported, [x, w]), [x, w])
    return tl.Session(graph, engine="reference").run(gradients, {x: X, w: W})


@pytest.mark.parametrize("network", [convolution, attention, indexing, control])
def test_gradients_agree_with_jax(network):
    exported = export(loss(network), [X, W], ["b, ...", None])
    expected = jax.jit(jax.grad(loss(network), (0, 1)))(X, W)
    for differentiate in (by_tape, by_graph):
        assert_like_jax(differentiate(exported), expected, 1e-4)


def test_a_gradient_has_a_gradient():
    exported, x = export(lambda x: x**3, [W]), tl.constant(W)
    with tl.GradientTape() as outer:
        outer.watch(x)
        with tl.GradientTape() as inner:
            inner.watch(x)
            (y,) = call_exported(exported, [x])
        slope = inner.gradient(y, x)
    assert_like_jax([outer.gradient(slope, x)], 6 * W)
