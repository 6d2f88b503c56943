import base64
import marshal
import math
import pickle

import numpy as np
import pytest

import tensorlet as tl
from tests.support.keras_files import (
    archive_bytes,
    input_layer,
    layer,
    normal,
    run,
    sequential,
)
from tests.support.lambdas import REFUSED, TRANSLATED, dumped, model_with, recorded
from tests.support.ops import assert_close

X = normal(2, 3, 4)


def by_python(source):
    """What the function gives when it is really run, on tensorlet's eager tensors."""
    source = source.replace("tensorflow.", "tensorlet.").replace("tensorflow", "tensorlet")
    exec(source, names := {"tf": tl, "np": np, "math": math})
    return names["f"](tl.constant(X)).numpy()


@pytest.mark.parametrize("name", TRANSLATED)
def test_the_bytecode_of_every_python_means_what_its_source_does(name):
    source = TRANSLATED[name]
    expected = by_python(source)
    versions = ["3.6", "3.15"] if name == "long" else recorded()
    for function in dumped(source), *(recorded()[version][source] for version in versions):
        assert_close(run(model_with(function), X), expected)


@pytest.mark.parametrize("reason", REFUSED)
def test_other_code_is_listed_with_its_reason(reason):
    for functions in recorded().values():
        with pytest.raises(tl.errors.UnimplementedError, match=rf"'custom' \(Lambda\).*({reason})"):
            tl.load(model_with(functions[REFUSED[reason]]))


def test_python_never_unmarshals_the_code(monkeypatch):
    data = model_with(dumped(TRANSLATED["scaling"]))
    run(data, X)  # Imports unmarshal too.
    monkeypatch.setattr(marshal, "loads", None)
    assert_close(run(data, X), X / 127.5 - 1)


def test_custom_layers_still_replace_it():
    data = model_with(dumped(TRANSLATED["scaling"]))
    assert_close(run(data, X, custom_layers={"Lambda": lambda x, *_: -x}), -X)


def test_each_generation_stores_it_in_its_own_way():
    text, *rest = dumped("f = lambda x, n: x * n")
    unescaped = base64.b64decode(text).decode("raw_unicode_escape")
    for version, function in ("1.2.2", unescaped), ("2.0.8", [unescaped, *rest]):
        assert_close(run(model_with(function, version, arguments={"n": 3}), X), 3 * X)
    config = {"code": text, "defaults": [2], "closure": None}
    entry = layer("Lambda", "y", function={"class_name": "__lambda__", "config": config})
    model = tl.load(archive_bytes(sequential(input_layer("x", 3, 4), entry), {}))
    assert_close(pickle.loads(pickle.dumps(model)).run({"x": X})["y"], 2 * X)


def test_an_activation_may_be_a_lambda():
    activation = {"class_name": "__lambda__", "config": {"value": dumped("f = lambda x: x * x")}}
    config = sequential(input_layer("x", 3, 4), layer("Activation", "y", activation=activation))
    assert_close(run(archive_bytes(config, {}), X), X * X)


def test_the_writer_says_which_tensorflow_is_meant():
    images, function = X[..., None], dumped("f = lambda x: tf.image.resize(x, (6, 8))")

    def resized(version):
        return run(model_with(function, version, shape=(3, 4, 1)), images)

    assert_close(resized("2.2.4"), tl.raw_ops.ResizeBilinear(images, [6, 8]).numpy())
    assert_close(resized("2.4.0"), tl.image.resize(images, [6, 8]).numpy())
    with pytest.raises(tl.errors.UnimplementedError, match="TensorFlow 1 or 2"):
        resized("2.2.4-tf")


def test_a_function_of_a_library_goes_by_its_name():
    function = dumped("def preprocess_input(x): return helper(x)\nf = preprocess_input")
    assert_close(run(model_with(function, module="keras.applications.xception"), X), X / 127.5 - 1)
    with pytest.raises(tl.errors.UnimplementedError, match="'helper'"):
        tl.load(model_with(function, module="__main__"))
    with pytest.raises(tl.errors.UnimplementedError, match="only the name of its function, 'exp'"):
        tl.load(model_with("exp", function_type="function", module="mine"))


@pytest.mark.parametrize(
    "body",
    [
        "n = 9\n n = n ** n ** n",
        "n = 2\n" + " n = n * n\n" * 60,
        "n = [0]\n n = n * 10**9",
        "n = 'ab'\n" + " n = n + n\n" * 60,
        "n = [0]\n" + " n = [n, n]\n" * 60,
        "n = np.arange(10**5)\n n = n[:, None] * n",
        "n = range(10**12)",
        "n = '%999999999d'\n n = n % 1",
    ],
)
def test_plain_values_are_bounded(body):
    with pytest.raises((tl.errors.ResourceExhaustedError, tl.errors.UnimplementedError)):
        tl.load(model_with(dumped(f"def f(x):\n {body}\n return x")))


def test_damaged_bytecode_is_listed():
    text, *rest = dumped(TRANSLATED["scaling"])
    with pytest.raises(tl.errors.UnimplementedError, match="its bytecode is damaged"):
        tl.load(model_with([text[:40], *rest]))


def test_a_vae_draws_anew_in_each_run():
    source = "f = lambda x: x + K.random_normal(shape=(K.shape(x)[0], *K.int_shape(x)[1:]))"
    model = tl.load(model_with(dumped(source), shape=(500,)))
    first, second = (model.run({"x": np.ones((2, 500), np.float32)})["custom"] for _ in range(2))
    assert abs(first.mean() - 1) < 0.2
    assert abs((first - second).std() - 2**0.5) < 0.2
