"""What the recordings of `test_add_ons.py` leave out: old ops, gradients and decompositions."""

import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.ops import assert_close, check_gradient, run_op

X = np.array([-3, -0.7, -0.2, 0.1, 0.6, 4])
FORMULAS = {
    "Gelu": X * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3))) / 2,
    "Mish": X * np.tanh(np.log1p(np.exp(X))),
    "Lisht": X * np.tanh(X),
    "Tanhshrink": X - np.tanh(X),
    "Hardshrink": [-3, -0.7, 0, 0, 0.6, 4],
    "Softshrink": [-2.5, -0.2, 0, 0, 0.1, 3.5],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_activations(name):
    assert_close(run_op(f"Addons>{name}", X), FORMULAS[name])
    check_gradient(f"Addons>{name}", X)
    assert_decomposes(f"Addons>{name}", X)


def test_rrelu_takes_the_mean_slope_and_does_not_train():
    bounds = {"lower": 0.125, "upper": 0.375}
    assert_close(run_op("Addons>Rrelu", X, training=False, **bounds)[0], np.maximum(X, X / 4))
    check_gradient("Addons>Rrelu", X, training=False, **bounds)
    with pytest.raises(tl.errors.UnimplementedError, match="training"):
        run_op("Addons>Rrelu", X, training=True, **bounds)


def test_resampler():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 4, 5, 3)), rng.uniform(-2, 6, (2, 3, 7, 2))
    check_gradient("Addons>Resampler", *inputs, wrt=(0, 1))
    assert_decomposes("Addons>Resampler", *inputs)


@pytest.mark.parametrize("combiner", ["SUM", "MEAN"])
def test_embedding_bag(combiner):
    rng = np.random.default_rng(0)
    inputs = rng.integers(5, size=(3, 4)), rng.normal(size=(5, 2)), rng.normal(size=(3, 4))
    check_gradient("Addons>EmbeddingBag", *inputs, wrt=(1, 2), combiner=combiner)
    assert_decomposes("Addons>EmbeddingBag", *inputs, combiner=combiner)


def test_gather_tree_follows_parents_and_pads_after_the_end():
    tokens = np.int32([[[1, 2]], [[3, 9]], [[5, 6]], [[7, 8]]])
    parents = np.int32([[[0, 0]], [[1, 0]], [[0, 1]], [[0, 0]]])
    beams = run_op("Addons>GatherTree", tokens, parents, [3], 9)
    assert beams[:, 0].T.tolist() == [[2, 3, 5, 9], [1, 9, 9, 9]]
    with pytest.raises(tl.errors.InvalidArgumentError, match="invalid parent 2"):
        run_op("Addons>GatherTree", tokens, parents + 1, [3], 9)


def test_the_old_projective_transform_is_tensorflows():
    images = np.random.default_rng(0).normal(size=(1, 4, 5, 2)).astype(np.float32)
    inputs = np.float32([[1, 0.2, -1, 0, 1, 0.5, 0, 0]]), np.int32([4, 5])
    graph, found = tl.Graph(), []
    x = graph.constant(images)
    for name in ("Addons>ImageProjectiveTransformV2", "ImageProjectiveTransformV2"):
        (y,) = graph.add_operation(name, [x, *inputs], {"interpolation": "BILINEAR"}).outputs
        found.append(tl.Session(graph).run([y, *tl.gradients([y * y], [x])]))
    assert_close(*found)
