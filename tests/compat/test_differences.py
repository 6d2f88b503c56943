"""What compat refuses, and where it allows more than TensorFlow."""

import abc
import operator
import typing

import numpy as np
import pytest

import tensorlet as tl
from tests.compat.test_idioms_keras import KERAS2
from tests.support import model_files
from tests.support.model_files import DIGITS


def test_missing_names_can_be_mentioned(tf):
    class Custom(tf.linalg.LinearOperator, abc.ABC):
        @tf.custom_gradient
        def call(self, data: tf.data.Dataset[int] | None) -> typing.Callable[[], tf.TypeSpec]: ...

    assert {tf.lite.Optimize.DEFAULT: 1}[tf.lite.Optimize.DEFAULT] == 1
    assert not isinstance(1, tf.TypeSpec) and not hasattr(Custom, "anything")
    with pytest.raises(tl.errors.UnimplementedError, match=r"tf\.linalg\.LinearOperator"):
        Custom()


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda tf: tf.keras.layers.Highway(), "load_model still opens"),
        (lambda tf: tf.distribute.TPUStrategy(), "get_strategy"),
        (lambda tf: tf.compat.v1.train.string_input_producer(["x"]), "tf.data"),
        (lambda tf: tf.nn.isotonic_regression([1.0]), "raw_ops.IsotonicRegression"),
        (lambda tf: tf.lite.TFLiteConverter.from_saved_model("x"), "Convert"),
        (lambda tf: tf.compat.v1.train.FtrlOptimizer(0.1), "keras.optimizers"),
        (lambda tf: tf.Session("grpc://worker"), "Leave out"),
        (lambda tf: tf.io.gfile.exists("gs://bucket/file"), "local folder"),
    ],
)
def test_using_them_says_what_to_do(tf, use, advice):
    with pytest.raises(tl.errors.UnimplementedError, match=f"does not offer .*{advice}"):
        use(tf)


@pytest.mark.parametrize(
    "path", ["contrib", "Model", "grad", "math.complex", "lookup.Nothing", "raw_ops.Nothing"]
)
def test_what_tensorflow_lacks_is_no_attribute(tf, path):
    with pytest.raises(AttributeError, match=f"no attribute '{path.rpartition('.')[2]}'"):
        operator.attrgetter(path)(tf)


def test_a_retired_name_gets_advice_that_fits(tf):
    with pytest.raises(AttributeError, match=r"has none either\. Read the input with tf\.data"):
        _ = tf.TFRecordReader


def test_a_misspelt_name_gets_a_suggestion(tf):
    with pytest.raises(AttributeError, match="Did you mean 'reduce_sum'"):
        _ = tf.reduce_summ


def test_tensorflow_1_code_runs_at_the_top_level_without_graph_mode(tf):
    x = tf.placeholder(tf.float32, [None])
    y, ready = x * tf.Variable(2.0), tf.log(tf.constant(1.0))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        assert sess.run([y, ready], {x: [4]}) == [8, 0]


def test_a_moved_checkpoint_is_found(tf, tmp_path):
    model_files.write_checkpoint(tmp_path / "model-5")
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/model-5"')
    assert tf.train.latest_checkpoint(tmp_path) == str(tmp_path / "model-5")


def test_loading_into_a_session_gives_the_model_no_rights(tf, tmp_path):
    target = tmp_path / "written"
    meta = model_files.linear_meta_graph(
        lambda graph: graph.add_operation("WriteFile", [str(target), "x"], name="main")
    )
    meta.collection_def["saved_model_main_op"].node_list.value.append("main")
    folder = model_files.write_saved_model(tmp_path / "model", meta)
    with pytest.raises(tl.errors.PermissionDeniedError):
        tf.saved_model.loader.load(tf.Session(graph=tf.Graph()), ["serve"], folder)
    assert not target.exists()


def test_an_exported_folder_loads_as_a_keras_model(tf):
    model = tf.keras.models.load_model(DIGITS / "saved_model")
    assert model.input_shape == (None, 28, 28, 1) and "serving_default" in model.signatures
    assert model.predict(np.zeros((40, 28, 28)))["probabilities"].shape == (40, 10)


def test_an_architecture_starts_with_new_weights(tf):
    model = tf.keras.models.model_from_json((KERAS2 / "model.json").read_text())
    assert model.predict([np.zeros((3, 2)), np.zeros(3)], verbose=0)[0].tolist() == [[0]] * 3
