"""TensorFlow loads what we save, whichever way the original was written."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tests.support.model_files import DIGITS

v1 = tf.compat.v1
X = np.float32([[1, 2, 3], [4, 5, 6]])


def tensorflow_results(folder, inputs):
    function = tf.saved_model.load(str(folder)).signatures["serving_default"]
    results = function(**{key: tf.constant(value) for key, value in inputs.items()})
    return {key: value.numpy() for key, value in results.items()}


def assert_saved_faithfully(model, folder, inputs):
    for variable in model.variables.values():
        if variable.trainable:
            variable.assign(variable.numpy() * 0.9 + 0.01)
    expected = model.run(inputs)
    model.save(folder)
    for results in tensorflow_results(folder, inputs), tl.load(folder).run(inputs):
        assert results.keys() == expected.keys()
        for key, value in expected.items():
            np.testing.assert_allclose(results[key], value, rtol=1e-4, atol=1e-6)


def first_generation_graph(use_resource):
    x = v1.placeholder(tf.float32, [None, 3], name="x")
    w = v1.get_variable(
        "w",
        initializer=v1.random_uniform_initializer(1, 2, seed=0),
        partitioner=v1.fixed_size_partitioner(2),
        shape=[3, 2],
        use_resource=use_resource,
    )
    b = v1.get_variable("b", initializer=[1.0, 2.0], use_resource=use_resource)
    return x, tf.add(tf.matmul(x, w), b, name="y")


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_tensorflow_1_saved_model(tmp_path, use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x, y = first_generation_graph(use_resource)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"y": y})
        expected = session.run(y, {x: X})
    model = tl.load(tmp_path / "old")
    np.testing.assert_allclose(model.run({"x": X})["y"], expected, rtol=1e-5)
    assert all(variable.trainable for variable in model.variables.values())
    assert_saved_faithfully(model, tmp_path / "new", {"x": X})


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sharded", [False, True])
def test_a_training_checkpoint(tmp_path, version, sharded):
    (tmp_path / "run").mkdir()
    with tf.Graph().as_default(), v1.Session() as session:
        x, y = first_generation_graph(use_resource=False)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(write_version=version, sharded=sharded)
        saver.save(session, str(tmp_path / "run/model"), global_step=5)
        expected = session.run(y, {x: X})
    model = tl.load((tmp_path / "run").rename(tmp_path / "moved"))
    assert (list(model.inputs), list(model.outputs)) == (["x:0"], ["y:0"])
    np.testing.assert_allclose(model.run({"x": X})["y:0"], expected, rtol=1e-5)
    assert_saved_faithfully(model, tmp_path / "new", {"x:0": X})


class Scorer(tf.Module):
    def __init__(self, vocabulary):
        self.scale = tf.Variable(2.0)
        self.calls = tf.Variable(0.0, trainable=False)
        self.ids = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1), -1
        )
        self.bonus = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        self.bonus.insert(["b"], [10.0])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def score(self, words):
        ids = tf.cast(self.ids.lookup(words), tf.float32)
        return {"score": ids * self.scale + self.calls + self.bonus.lookup(words)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def reward(self, words):
        self.bonus.insert(words, tf.fill(tf.shape(words), 100.0))
        return {"size": self.bonus.size()}


def test_a_tensorflow_2_model_with_tables_and_assets(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\nc\n")
    scorer = Scorer(str(tmp_path / "words.txt"))
    signatures = {"serving_default": scorer.score, "reward": scorer.reward}
    tf.saved_model.save(scorer, str(tmp_path / "old"), signatures)
    (tmp_path / "words.txt").unlink()
    model = tl.load(tmp_path / "old")
    inputs = {"words": ["c", "b", "z"]}
    assert sorted(variable.trainable for variable in model.variables.values()) == [False, True]

    model.run({"words": ["z"]}, signature="reward")
    assert model.run(inputs)["score"].tolist() == [4, 12, 98]
    assert_saved_faithfully(model, tmp_path / "new", inputs)
    assert tf.saved_model.load(str(tmp_path / "new")).scale.numpy() == pytest.approx(1.81)
    model.reset()
    assert model.run(inputs)["score"].tolist() == [4, 12, -2]


@pytest.mark.parametrize("name", ["saved_model", "digits.pb", "digits.tflite"])
def test_the_digit_model(tmp_path, name):
    model = tl.load(DIGITS / name, engine="reference")
    ((key, spec),) = model.inputs.items()
    images = np.load(DIGITS / "samples.npz")["images"][:2].astype(spec.dtype)
    assert_saved_faithfully(model, tmp_path, {key: images})


def test_a_signature_that_returns_a_reference(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        step = v1.placeholder(tf.float32, [])
        total = v1.get_variable("total", initializer=1.0, use_resource=False)
        session.run(total.initializer)
        outputs = {"total": v1.assign_add(total, step)}
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"step": step}, outputs)
    tl.load(tmp_path / "old").save(tmp_path / "new")
    assert tensorflow_results(tmp_path / "new", {"step": 2.0}) == {"total": 3}


def test_an_input_with_a_default_stays_optional(tmp_path):
    with tf.Graph().as_default() as graph:
        scale = v1.placeholder_with_default(3.0, [])
        tf.multiply(v1.placeholder(tf.float32, [], name="x"), scale, name="y")
    tl.load(graph.as_graph_def()).save(tmp_path)
    assert tensorflow_results(tmp_path, {"x:0": 2.0}) == {"y:0": 6}


def test_a_hub_module_has_no_tags_saver_or_init_op(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, y = first_generation_graph(use_resource=False)
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5.0]), 0.0)
        y += table.lookup(tf.constant(1))
        meta = v1.train.export_meta_graph()
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        meta.signature_def["default"].CopyFrom(signature)
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        v1.train.Saver().save(session, str(tmp_path / "variables/variables"))
        expected = session.run(y, {x: X})
    saved = tl.proto.SavedModel(saved_model_schema_version=1)
    for tags in ["train"], []:
        meta.meta_info_def.tags[:] = tags
        saved.meta_graphs.add().ParseFromString(meta.SerializeToString())
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    model = tl.load(tmp_path)
    np.testing.assert_allclose(model.run({"x": X})["y"], expected, rtol=1e-5)
    model.save(tmp_path / "new")
    function = tf.saved_model.load(str(tmp_path / "new")).signatures["default"]
    np.testing.assert_allclose(function(x=tf.constant(X))["y"], expected, rtol=1e-5)


def test_an_object_without_signatures_says_so(tmp_path):
    module = tf.Module()
    module.weight = tf.Variable(2.0)
    tf.saved_model.save(module, str(tmp_path))
    model = tl.load(tmp_path)
    assert [variable.numpy() for variable in model.variables.values()] == [2]
    with pytest.raises(tl.errors.InvalidArgumentError, match="no signature"):
        model.run({})


def test_a_ragged_signature(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        rows = tf.RaggedTensor.from_row_splits(
            v1.placeholder(tf.float32, [None]), v1.placeholder(tf.int64, [None])
        )
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"rows": rows}, {"out": rows * 2})
    model = tl.load(tmp_path / "m")
    assert (model.inputs["rows"].dtype, model.inputs["rows"].shape) == (tl.float32, [None, None])
    values, splits = model.run({"rows": ([1, 2, 3], [0, 1, 3])})["out"]
    assert (values.tolist(), splits.tolist()) == ([2, 4, 6], [0, 1, 3])
