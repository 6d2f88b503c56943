"""Files that jax2tf, Keras on JAX and LiteRT's converter wrote give what JAX gave."""

import pickle

import pytest

import tensorlet as tl
import tensorlet.compat as tf
from tests.support.jax_exports import SAVED_MODELS, unpack
from tests.support.ops import assert_close


@pytest.fixture
def recorded(tmp_path):
    return unpack(tmp_path)


def result_of(model, x):
    (y,) = model.run(dict.fromkeys(model.inputs, x)).values()
    return y


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("name", [*SAVED_MODELS, "lite"])
def test_an_export_gives_the_results_of_jax(name, engine, recorded, tmp_path):
    model = tl.load(tmp_path / name, engine=engine)
    assert_close(result_of(model, recorded["x"]), recorded[name])


@pytest.mark.parametrize("wrap", [lambda f: f, tl.function], ids=["eager", "traced"])
@pytest.mark.parametrize("load", [tl.load, tf.saved_model.load], ids=["model", "object"])
def test_gradients_are_those_that_jax2tf_saved(load, wrap, recorded, tmp_path):
    """The model has a `stop_gradient`, of which its module knows nothing."""
    restored = load(tmp_path / "jax2tf")

    def gradient(x):
        with tl.GradientTape() as tape:
            tape.watch(x)
            y = getattr(restored, "serve", restored)(x=x)["y"]
        return tape.gradient(y, x)

    assert_close(wrap(gradient)(tl.constant(recorded["x"])).numpy(), recorded["gradient"], 1e-4)


def test_an_export_without_a_gradient_says_so(recorded, tmp_path):
    model, x = tl.load(tmp_path / "call_tf"), tl.constant(recorded["x"])
    with tl.GradientTape() as tape:
        tape.watch(x)
        y = model(x=x)["y"]
    with pytest.raises(tl.errors.NotFoundError, match="does not support gradients"):
        tape.gradient(y, x)


def test_an_export_can_be_saved_and_pickled(recorded, tmp_path):
    model = tl.load(tmp_path / "call_tf", engine="reference")
    model.save(tmp_path / "again")
    for copy in (tl.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        assert_close(result_of(copy, recorded["x"]), recorded["call_tf"])
