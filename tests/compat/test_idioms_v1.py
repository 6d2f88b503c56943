import importlib

import numpy as np
import pytest

from tests.support import model_files


@pytest.fixture
def v1(tf):
    with tf.Graph().as_default():
        yield tf.compat.v1


@pytest.fixture
def graph_def(v1, tmp_path):
    path = model_files.write_graph(tmp_path / "frozen.pb", model_files.frozen_graph())
    graph_def = v1.GraphDef()
    with v1.gfile.FastGFile(str(path), "rb") as file:
        graph_def.ParseFromString(file.read())
    return graph_def


def test_a_frozen_graph_runs_by_name(v1, graph_def):
    assert v1.import_graph_def(graph_def) is None
    graph = v1.get_default_graph()
    assert [op.name for op in graph.get_operations()] == [
        f"import/{n.name}" for n in graph_def.node
    ]
    x = graph.get_operation_by_name("import/x").values()[0]
    assert x.get_shape().as_list() == [None]
    config = v1.ConfigProto(gpu_options=v1.GPUOptions(per_process_gpu_memory_fraction=0.5))
    config.gpu_options.allow_growth = True
    with v1.Session(config=config) as sess:
        fetches = {"y": "import/y:0", "nodes": ["import/y", x.consumers()[0]]}
        results = sess.run(fetches, {"import/x:0": [1, 2]})
        assert results["y"].tolist() == [3, 5] and results["nodes"] == [None, None]
        assert graph.get_tensor_by_name("import/doubled:0").eval({x: [4]}) == [8]
    with pytest.raises(RuntimeError):
        sess.run("import/y:0", {x: [1]})


def test_prefixes_of_imports(v1, graph_def):
    def imported(**options):
        return v1.import_graph_def(graph_def, return_elements=["y:0", "x"], **options)

    assert [item.name for item in imported()] == ["import/y:0", "import/x"]
    assert imported()[0].name == "import_1/y:0"
    assert imported(name="")[0].name == "y:0"
    with v1.name_scope("outer"):
        assert imported(name="net")[0].name == "outer/net/y:0"
    y, _ = imported(input_map={"x:0": v1.constant([10.0])})
    assert v1.Session().run(y) == [21]
    with pytest.raises(ValueError):
        imported(input_map={"missing:0": v1.constant([10.0])})


def test_wrong_names_raise_the_builtin_errors(v1, graph_def):
    v1.import_graph_def(graph_def, name="")
    graph, sess = v1.get_default_graph(), v1.Session()
    for error, call in [
        (KeyError, lambda: graph.get_tensor_by_name("nope:0")),
        (KeyError, lambda: graph.get_tensor_by_name("x:1")),
        (ValueError, lambda: graph.get_tensor_by_name("x")),
        (KeyError, lambda: graph.get_operation_by_name("nope")),
        (ValueError, lambda: graph.get_operation_by_name("x:0")),
        (ValueError, lambda: sess.run("nope:0")),
        (TypeError, lambda: sess.run(None)),
        (TypeError, lambda: sess.run("y:0", {"nope:0": 1})),
        (ValueError, lambda: sess.run("y:0", {"x:0": [[1]]})),
        (v1.errors.InvalidArgumentError, lambda: sess.run("y:0")),
    ]:
        with pytest.raises(error):
            call()


def test_scalars_and_casts_of_a_run(v1):
    count, text = v1.placeholder(v1.uint8), v1.placeholder(v1.string, [])
    default = v1.placeholder_with_default(1.5, [])
    fetches = [v1.identity(count), v1.identity(text), default]
    results = v1.Session().run(fetches, {(count, text): (np.float64(3.9), "é")})
    assert results == [3, "é".encode(), 1.5]
    assert type(results[2]) is np.float32
    assert v1.Session().make_callable(default * 2, [default])(4) == 8


def test_name_scopes_and_collections(v1):
    for expected in "a/b/", "a_1/b/":
        with v1.name_scope("a"), v1.name_scope("b") as scope:
            assert scope == expected
            v1.add_to_collection("things", v1.constant(1, name="c"))
    with v1.name_scope("a/"):
        assert v1.placeholder(v1.float32).name == "a/Placeholder:0"
    assert [x.name for x in v1.get_collection("things")] == ["a/b/c:0", "a_1/b/c:0"]
    assert len(v1.get_collection("things", "a_1")) == 1
    assert not v1.executing_eagerly()


def test_variables_belong_to_a_session(v1):
    count = v1.Variable(1, name="count")
    with v1.control_dependencies([count.assign_add(10)]):
        step = v1.no_op()
    assert [item.name for item in v1.trainable_variables()] == ["count:0"]
    with v1.Session() as sess:
        with pytest.raises(v1.errors.FailedPreconditionError):
            sess.run(count)
        v1.global_variables_initializer().run()
        step.run()
        assert (count.eval(), sess.run(count * 2)) == (11, 22)
        count.load(5)
        assert sess.run(count) == 5


def test_a_checkpoint_with_its_meta_graph(v1, tmp_path):
    assert v1.train.latest_checkpoint(str(tmp_path)) is None
    model_files.write_checkpoint(tmp_path / "model-5", a=3.0)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model-5"')
    latest = v1.train.latest_checkpoint(str(tmp_path))
    assert latest == str(tmp_path / "model-5")
    assert v1.train.get_checkpoint_state(str(tmp_path)).model_checkpoint_path == latest
    assert v1.train.list_variables(latest) == [("a", []), ("b", [])]
    assert v1.train.NewCheckpointReader(latest).get_tensor("a") == 3
    with v1.Session() as sess:
        saver = v1.train.import_meta_graph(f"{latest}.meta", clear_devices=True)
        saver.restore(sess, latest)
        assert sess.run("y:0", {"x:0": [2]}) == [8]
        for path in None, str(tmp_path / "missing"):
            with pytest.raises(ValueError):
                saver.restore(sess, path)


def test_collections_of_a_meta_graph(v1, tmp_path):
    meta = model_files.linear_meta_graph()
    meta.collection_def["outputs"].node_list.value.append("y:0")
    # A VariableDef: the variable, its initializer and its snapshot.
    meta.collection_def["variables"].bytes_list.value.append(b"\n\x03a:0\x12\x06Assign\x1a\x03a:0")
    (tmp_path / "model.meta").write_bytes(meta.SerializeToString())
    model_files.write_weights(tmp_path / "model", a=3.0)
    v1.train.import_meta_graph(str(tmp_path / "model.meta"), import_scope="net")
    (y,), (a,) = v1.get_collection("outputs"), v1.global_variables()
    assert (y.name, a.name) == ("net/y:0", "net/a:0")
    with v1.Session() as sess:
        v1.train.Saver({"a": a}).restore(sess, str(tmp_path / "model"))
        assert sess.run(a) == 3


def test_a_saver_restores_variables_made_in_code(v1, tmp_path):
    model_files.write_weights(tmp_path / "model", a=3.0, b=4.0)
    y = v1.Variable(0.0, name="a") * v1.Variable(0.0, name="b")
    with v1.Session() as sess:
        v1.train.Saver().restore(sess, str(tmp_path / "model"))
        assert sess.run(y) == 12


def test_a_saved_model_loads_into_a_session(v1, tmp_path):
    folder = str(model_files.write_saved_model(tmp_path))
    with v1.Session() as sess:
        with pytest.raises(RuntimeError):
            v1.saved_model.loader.load(sess, ["train"], folder)
        meta = v1.saved_model.loader.load(sess, [v1.saved_model.tag_constants.SERVING], folder)
        signature = meta.signature_def["serving_default"]
        assert (
            sess.run(signature.outputs["result"].name, {signature.inputs["value"].name: [2]}) == 3
        )


def test_a_tf2_saved_model_loads_into_a_session(v1):
    folder = str(model_files.DIGITS.parents[1] / "tests/data/objects")
    with v1.Session() as sess:
        signature = v1.saved_model.load(sess, ["serve"], folder).signature_def["serving_default"]
        assert sess.run(signature.outputs["y"].name, {signature.inputs["input-1"].name: [4]}) == 8


def test_old_resizing_and_keywords(v1):
    row = np.uint8([[[[0], [12]]]])
    matrix = v1.constant([[1.0, 2.0], [3.0, 4.0]])
    results = v1.Session().run(
        [
            v1.image.resize_bilinear(row, [1, 4]),
            v1.image.resize_bilinear(row, [1, 4], align_corners=True),
            v1.image.resize_images(row[0], (1, 3), v1.image.ResizeMethod.NEAREST_NEIGHBOR),
            v1.image.resize(row, [1, 4]),
            v1.image.resize_area(row, [1, 1]),
            v1.reduce_sum(matrix, reduction_indices=1, keep_dims=True),
            v1.where([True, False], matrix, -matrix),
            v1.nn.dropout(matrix, 1.0),
            v1.div(7, 2),
        ]
    )
    assert [np.ravel(result).tolist() for result in results] == [
        [0, 6, 12, 12],
        [0, 4, 8, 12],
        [0, 0, 12],
        [0, 6, 12, 12],
        [6],
        [3, 7],
        [1, 2, -3, -4],
        [1, 2, 3, 4],
        [3],
    ]
    assert v1.image.resize_images(row, [1, 2]).dtype == v1.uint8


def test_a_wrapped_graph_is_pruned_to_a_function(tf):
    data = model_files.frozen_graph().as_graph_def().SerializeToString()
    graph_def = tf.compat.v1.GraphDef.FromString(data)
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    function = wrapped.prune(wrapped.graph.as_graph_element("x:0"), ["y:0", "doubled:0"])
    assert [y.numpy() for y in function(tf.constant([3.0]))] == [7, 6]


def build_regression(v1, optimizer):
    x = v1.placeholder(v1.float32, [None, 2], name="x")
    with v1.variable_scope("net", initializer=v1.constant_initializer(0.5)):
        kernel = v1.get_variable("kernel", [2, 1])
        rows = v1.get_variable("rows", [3, 1])
    y = v1.identity(x @ kernel + v1.nn.embedding_lookup(rows, [1, 1]), name="y")
    loss = v1.losses.mean_squared_error([[1.0], [-2.0]], y)
    return x, y, optimizer.minimize(loss, v1.train.get_or_create_global_step())


@pytest.mark.parametrize(
    ("name", "settings", "slots", "expected"),
    [
        ("GradientDescent", {}, [], 0.027875),
        ("Momentum", {"momentum": 0.9}, ["Momentum"], -1.889125),
        ("Adagrad", {}, ["Adagrad"], 1.558778),
        ("RMSProp", {"centered": True}, ["RMSProp", "RMSProp_1", "RMSProp_2"], 0.692002),
        ("Adam", {}, ["Adam", "Adam_1"], 1.402626),
    ],
)
def test_training_a_graph(tf, tmp_path, name, settings, slots, expected):
    v1, rows = tf.compat.v1, [[1, 2], [3, 1]]
    with v1.Session(graph=tf.Graph()) as sess:
        x, y, train = build_regression(v1, getattr(v1.train, f"{name}Optimizer")(0.05, **settings))
        sess.run(v1.global_variables_initializer())
        saver = v1.train.Saver(max_to_keep=1)
        for _ in range(3):
            sess.run(train, {x: rows})
            path = saver.save(sess, str(tmp_path / "model"), v1.train.get_global_step())
        found = sess.run(y, {x: rows})
        frozen = v1.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
    assert found[0, 0] == pytest.approx(expected, abs=1e-5)
    assert [x.name for x in tmp_path.glob("*.index")] == ["model-3.index"]
    names = [name for name, _ in tf.train.list_variables(path) if name.startswith("net/kernel/")]
    assert names == [f"net/kernel/{slot}" for slot in slots]
    with v1.Session(graph=tf.Graph()) as sess:
        v1.train.import_meta_graph(f"{path}.meta").restore(sess, path)
        np.testing.assert_allclose(sess.run("y:0", {"x:0": rows}), found, rtol=1e-6)
    with v1.Session(graph=tf.Graph()) as sess:
        v1.import_graph_def(frozen, name="")
        np.testing.assert_allclose(sess.run("y:0", {"x:0": rows}), found, rtol=1e-6)


def test_variable_scopes(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        with v1.variable_scope("a") as scope, v1.name_scope("ignored"):
            first = v1.get_variable("w", [2])
            with pytest.raises(ValueError):
                v1.get_variable("w", [2])
            for _ in range(2):
                with v1.variable_scope(None, "layer"):
                    last = v1.get_variable("b", initializer=[1, 2])
        assert (first.name, last.name, last.dtype) == ("a/w:0", "a/layer_1/b:0", tf.int32)
        with v1.variable_scope("b"), v1.variable_scope(scope, reuse=True):
            assert v1.get_variable("w") is first
            with pytest.raises(ValueError):
                v1.get_variable("new", [1])
        with v1.variable_scope("a", reuse=v1.AUTO_REUSE):
            assert v1.get_variable("w", [2]) is first and v1.get_variable("new", []).shape == []


def test_moving_averages_and_summaries(tf, tmp_path):
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as sess:
        weight = v1.Variable([4.0, 0.0], name="w")
        averages = v1.train.ExponentialMovingAverage(0.75)
        update = averages.apply([weight])
        v1.summary.scalar("first", averages.average(weight)[0])
        sess.run(v1.global_variables_initializer())
        assert sess.run(v1.scatter_update(weight, [0], [8.0])).tolist() == [8, 0]
        sess.run(update)
        assert averages.variables_to_restore()["w/ExponentialMovingAverage"] is weight
        with v1.summary.FileWriter(str(tmp_path)) as writer:
            writer.add_summary(sess.run(v1.summary.merge_all()), 7)
    *_, event = v1.train.summary_iterator(str(next(tmp_path.iterdir())))
    assert (event.step, event.summary.value[0].simple_value) == (7, 5)


def test_an_argument_under_its_old_and_its_new_name(tf):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    assert tf.compat.v1.reduce_sum(x, axis=1, reduction_indices=None).numpy().tolist() == [3, 7]
    assert tf.compat.v1.reduce_sum(x, reduction_indices=0, axis=None).numpy().tolist() == [4, 6]
    with pytest.raises(ValueError, match="reduction_indices"):
        tf.compat.v1.reduce_sum(x, axis=1, reduction_indices=0)


def test_a_private_module_has_the_public_functions(tf):
    math_ops = importlib.import_module(f"{tf.__name__}.python.ops.math_ops")
    array_ops = importlib.import_module(f"{tf.__name__}.python.ops.array_ops")
    total = math_ops.reduce_sum(array_ops.ones([2, 3]), 1)
    assert array_ops.where_v2(total > 0, total, 0.0).numpy().tolist() == [3, 3]
