"""JAX's exports give what TensorFlow and LiteRT give for the same files."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import interpreter as litert

import tensorlet as tl
from tensorlet import compat
from tests.support.jax_exports import SAVED_MODELS, unpack
from tests.support.ops import assert_close
from tests.support.tflite_cases import assert_same_results, run_case
from tests.support.tflite_stablehlo import CASES

IN_LITERT = "ADD AND GATHER MAXIMUM MINIMUM MULTIPLY PAD REDUCE_WINDOW SCATTER SHIFT_LEFT"
"""It has no kernels for the other operators that have a case."""


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    unpack(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_a_saved_model_agrees_with_tensorflow(name, folder):
    theirs, ours = tf.saved_model.load(folder / name), tl.load(folder / name)
    (declared,) = (spec.shape.as_list() for spec in ours.inputs.values())
    for length in (1, 4, 7):
        feeds = dict.fromkeys(ours.inputs, normal(*(n or length for n in declared)))
        expected = theirs.signatures["serving_default"](**feeds)
        for key, y in ours.run(feeds).items():
            assert_close(y, expected[key].numpy())


def test_the_gradient_of_a_weight_is_the_one_that_jax2tf_saved(folder):
    def gradient(library):
        restored = library.saved_model.load(folder / "jax2tf")
        with library.GradientTape() as tape:
            y = restored.serve(normal(3, 4, 3))["y"]
        return tape.gradient(y, restored.weight).numpy()

    assert_close(gradient(compat), gradient(tf), 1e-4)


def assert_agrees_with_litert(content, feeds):
    ours, theirs = (x.Interpreter(model_content=content) for x in (tl.lite, litert))
    assert_same_results(run_case(ours, feeds), run_case(theirs, feeds))


def test_a_converted_model_agrees_with_litert(folder):
    assert_agrees_with_litert((folder / "lite").read_bytes(), [normal(2, 5, 3)])


@pytest.mark.parametrize("name", [x for x in CASES if x.partition("-")[0] in IN_LITERT.split()])
def test_an_operator_agrees_with_litert(name):
    assert_agrees_with_litert(CASES[name].content, CASES[name].feeds)
