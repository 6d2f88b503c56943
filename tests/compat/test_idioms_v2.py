from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tests.support import model_files
from tests.support.model_files import DIGITS

OBJECTS = Path(__file__).parents[1] / "data/objects"


@pytest.fixture
def root(tf):
    return tf.saved_model.load(str(OBJECTS))


def test_signatures(tf, root):
    assert sorted(root.signatures) == ["serving_default", "two"]
    one, two = root.signatures["serving_default"], root.signatures["two"]
    assert one.structured_input_signature == ((), {"input_1": tf.TensorSpec([1], name="input-1")})
    assert one.structured_outputs == {"y": tf.TensorSpec([1], tf.float32, "y")}
    assert one.inputs[0].shape == [1] and one.output_dtypes == {"y": tf.float32}
    x = tf.constant([3.0])
    assert one(x)["y"].numpy() == one(**{"input-1": x})["y"].numpy() == [6]
    assert one(input_1=x)["y"].numpy() == [6]
    assert one(tf.constant([1.0, 2.0]))["y"].numpy().tolist() == [2, 4]
    assert two(a=x, b=x * 3)["difference"].numpy() == [6]
    for call in lambda: two(x, x), lambda: two(a=x), lambda: two(a=x, b=x, c=x):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(KeyError):
        root.signatures["missing"]


def test_a_function_chooses_its_trace(tf, root):
    x = tf.constant([1.0])
    assert root(x).numpy() == root(x=x, training=False).numpy() == root([1.0]).numpy() == [3]
    assert root(np.float32([1])).numpy() == [3]
    assert root(x, True).numpy() == root(x, training=True).numpy() == root.traced(x).numpy() == [-3]
    assert root(x, mode="raised").numpy() == [103]
    assert root(tf.constant([1])).numpy() == [4]
    assert root.__call__.get_concrete_function(tf.TensorSpec([None]), True)(x).numpy() == [-3]
    for call in lambda: root(x, True, mode="raised"), lambda: root(tf.constant([[1.0]])):
        with pytest.raises(ValueError):
            call()


def test_children_and_variables(tf, root):
    assert root.child.parent is root and callable(root) and not callable(root.child)
    assert (root.scale.name, root.scale.trainable, root.child.count.trainable) == (
        "scale:0",
        True,
        False,
    )
    assert root.listed[1] is None and root.listed[2].numpy() == b"text"
    assert root.keyed["a/b"].numpy() == 7 and isinstance(root.scale, tf.Variable)
    assert [root.child.step().numpy(), root.child.step().numpy()] == [1, 2]
    root.scale.assign(11)
    assert root(tf.constant([1.0])).numpy() == [12]
    assert root.signatures["serving_default"](tf.constant([1.0]))["y"].numpy() == [11]
    assert tf.saved_model.load(str(OBJECTS)).scale.numpy() == 2


def test_tables_and_assets(tf, root):
    found = root.look_up(tf.constant(["one", "two", "six"]))
    assert [values.numpy().tolist() for values in found] == [[1, 2, -1], [10, 0, 0], [0.5, 0, 0]]
    assert root.read().numpy() == b"zero\none\ntwo\n"
    assert Path(root.words.asset_path.numpy().decode()) == OBJECTS / "assets/words.txt"


def test_nested_ragged_and_sparse_values(tf, root):
    result = root.nested({"a": ([1.0, 2.0], [3.0, 4.0]), "b": [10.0, 10.0]})
    assert (result["bounds"].low.numpy(), result["bounds"].high.numpy()) == (2, 7)
    assert result["nothing"] is None
    words = root.split(tf.constant(["a b", "", "c"]))
    assert words.to_list() == tf.strings.split(["a b", "", "c"]).to_list()
    assert words.to_tensor().numpy().tolist() == [[b"a", b"b"], [b"", b""], [b"c", b""]]
    assert root.row_sums(tf.ragged.constant([[1.0, 2.0], [], [4.0]])).numpy().tolist() == [3, 0, 4]
    doubled = root.doubled(tf.sparse.from_dense([[0.0, 1.0], [2.0, 0.0]]))
    assert tf.sparse.to_dense(doubled).numpy().tolist() == [[0, 2], [4, 0]]


def test_restored_functions_are_differentiable_and_traceable(tf, root):
    x = tf.constant([3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = root(x)
    assert [item.numpy() for item in tape.gradient(y, [x, root.scale])] == [2, 3]
    assert tf.function(lambda x: root(root(x)), jit_compile=False)(x).numpy() == [15]
    assert tf.function(lambda word: root.look_up(word)[0])(tf.constant(["two"])).numpy() == [2]


def test_a_tf1_saved_model_as_an_object(tf, tmp_path):
    graph = model_files.frozen_graph()
    meta = tl.proto.MetaGraphDef(graph_def=graph.as_graph_def())
    model_files.add_signature(meta, "serving_default", {"value": "x:0"}, {"result": "y:0"})
    signature = meta.signature_def["serving_default"]
    for info in signature.inputs["value"], signature.outputs["result"]:
        info.dtype = tf.float32.as_datatype_enum
        info.tensor_shape.dim.add(size=-1)
    loaded = tf.saved_model.load(str(model_files.write_saved_model(tmp_path, meta)), tags=["serve"])
    serve = loaded.signatures["serving_default"]
    assert list(serve.structured_input_signature[1]) == ["value"]
    assert serve(tf.constant([2.0]))["result"].numpy() == [5]
    assert loaded.prune("x:0", "doubled:0")(tf.constant([2.0])).numpy() == [4]
    assert loaded.graph.get_tensor_by_name("y:0").dtype == tf.float32


def test_a_missing_saved_model_is_an_os_error(tf, tmp_path):
    assert not tf.saved_model.contains_saved_model(str(tmp_path))
    with pytest.raises(OSError):
        tf.saved_model.load(str(tmp_path))


def test_scalars_come_back_bare(tf):
    assert tf.constant(["a"])[0].numpy().decode() == "a"
    total = tf.reduce_sum(tf.convert_to_tensor([1, 2])) + 1
    assert type(total.numpy()) is np.int32 and isinstance(total, tf.Tensor)
    assert {tf.argmax([0.1, 0.9]).numpy(): "hashable"}[1]
    assert tf.ones([2])[tf.newaxis].get_shape().as_list() == [1, 2]
    assert tf.is_tensor(total) and tf.executing_eagerly()
    assert tf.raw_ops.Add(x="a", y="b").numpy() + b"c" == b"abc"
    assert tf.make_ndarray(tf.make_tensor_proto([[1.5]])).tolist() == [[1.5]]


def test_functions(tf):
    class Halver:
        @tf.function(input_signature=[tf.TensorSpec([None])], reduce_retracing=True)
        def halve(self, x):
            return x / x.get_shape().ndims / 2

    assert Halver().halve([3.0]).numpy() == [1.5]
    assert Halver().halve.get_concrete_function()(tf.constant([1.0])).numpy() == [0.5]
    add = tf.function(lambda x, y: x + y)
    assert add.get_concrete_function(tf.TensorSpec([]), y=2.0)(tf.constant(1.0)).numpy() == 3
    assert tf.map_fn(lambda row: row[0] * 2, tf.constant([[1], [2]])).numpy().tolist() == [2, 4]


def test_a_function_may_branch_on_a_tensor(tf):
    @tf.function
    def magnitude(x):
        if x < 0:
            x = -x
        return x

    assert [magnitude(tf.constant(x)).numpy() for x in (-2, 3)] == [2, 3]


def test_images_and_the_lite_interpreter(tf):
    image = tf.io.decode_png(tf.io.read_file(str(DIGITS / "eight.png")), channels=1)
    image = tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [28, 28])
    interpreter = tf.lite.Interpreter(model_path=str(DIGITS / "digits.tflite"))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
    interpreter.invoke()
    scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert tf.math.top_k(tf.nn.softmax(scores[0])).indices.numpy() == [8]


def test_audio(tf):
    audio, rate = tf.audio.decode_wav(tf.audio.encode_wav(np.full([8, 1], 0.5, "float32"), 8000))
    spectrum = tf.abs(tf.signal.stft(audio[:, 0], 4, 4, window_fn=None))
    assert rate.numpy() == 8000 and spectrum.numpy().tolist() == [[2, 0, 0]] * 2


def test_examples(tf):
    feature = tf.train.Feature(float_list=tf.train.FloatList(value=[1.5]))
    example = tf.train.Example(features=tf.train.Features(feature={"x": feature}))
    wanted = {"x": tf.io.FixedLenFeature([], tf.float32)}
    assert tf.io.parse_single_example(example.SerializeToString(), wanted)["x"].numpy() == 1.5


def test_files(tf, tmp_path):
    gfile, folder = tf.io.gfile, str(tmp_path / "a/b")
    gfile.makedirs(folder)
    path = gfile.join(folder, "labels.txt")
    with gfile.GFile(path, "w") as file:
        file.write("é\r\nb")
    assert gfile.GFile(path).readlines() == list(gfile.GFile(path)) == ["é\n", "b"]
    assert gfile.GFile(path).read() == "é\r\nb"
    assert gfile.GFile(path, "rb").size() == gfile.stat(path).length == 5
    with pytest.raises(tf.errors.AlreadyExistsError):
        gfile.copy(path, path)
    gfile.rename(path, f"{path}.old")
    assert gfile.glob(f"{folder}/*") == [f"{path}.old"] and not gfile.exists(path)
    with pytest.raises(tf.errors.NotFoundError):
        gfile.GFile(path).read()


def test_settings(tf):
    assert tf.config.list_physical_devices("GPU") == []
    assert tf.config.experimental.list_physical_devices()[0].name == "/physical_device:CPU:0"
    assert tf.get_logger().name == "tensorflow"
    assert tf.compat.as_str(tf.compat.as_bytes("é")) == "é"
    with tf.device("/GPU:0"):
        assert (tf.constant(1) + 1).numpy() == 2
    assert not hasattr(tf, "no_such_name") and not hasattr(tf.image, "no_such_name")
