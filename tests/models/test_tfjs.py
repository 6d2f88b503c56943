import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tl
from tensorlet.formats.tfjs import manifest
from tests.support import tfjs
from tests.support.command_line import tensorlet
from tests.support.tfjs import FLOAT, const, fused, layer, node, placeholder, weight, write

IMAGE = np.float32([[[[1, 0], [0, 2]], [[9, 1], [-3, 9]]]])
MAP = [2, -1.5, 5, -2.5]


def only_result(path, x, **options):
    model = tl.load(path, **{"engine": "reference"} | options)
    (result,) = model.run({next(iter(model.inputs)): x}).values()
    return result


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_a_graph_model_with_fused_ops_and_weights_across_shards(tmp_path, engine):
    model = tl.load(write(tmp_path, *tfjs.convolutions()), engine=engine)
    assert model.format == "TensorFlow.js"
    assert model.inputs["image"].shape == [None, 2, 2, 2]
    assert model.run({"image": IMAGE})["map"].ravel().tolist() == MAP


def test_a_model_by_its_folder_or_in_an_archive(tmp_path):
    folder = write(tmp_path / "web", *tfjs.convolutions()).parent
    (folder / "metadata.json").write_text('{"labels": ["cat"]}')
    (folder / "model.json").rename(folder / "faces.json")
    for path in folder, shutil.make_archive(folder, "zip", folder):
        assert only_result(path, IMAGE).ravel().tolist() == MAP
    facts = tensorlet("show", folder, "--json").json
    assert facts["bytes"] == (folder / "faces.json").stat().st_size + 14


def test_it_has_gradients_and_outlives_its_files(tmp_path):
    model = tl.load(write(tmp_path / "web", *tfjs.convolutions()), engine="reference")
    shutil.rmtree(tmp_path / "web")
    model.save(tmp_path / "saved")
    for copy in pickle.loads(pickle.dumps(model)), tl.load(tmp_path / "saved", engine="reference"):
        assert copy.run({"image": IMAGE})["map"].ravel().tolist() == MAP
    x = tl.constant(IMAGE + 0.25)
    with tl.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    assert tape.gradient(y, x).numpy()[0, 0].tolist() == [[1, -2], [0.5, -1]]


@pytest.mark.parametrize("count", [4, 300])
@pytest.mark.parametrize("stored", ["uint8", "uint16"])
def test_quantised_weights_are_decoded_in_double_precision(tmp_path, stored, count):
    steps, scale, low = np.arange(count) % 256, 0.1 / 3, -0.1
    quantization = {"dtype": stored, "scale": scale, "min": low}
    nodes = [placeholder("x", [1]), const("w"), node("y", "Mul", "x", "w", T=FLOAT)]
    path = write(tmp_path, *tfjs.graph(nodes, [weight("w", steps, quantization=quantization)]))
    assert_array_equal(only_result(path, [1]), np.float32(steps * scale + low))


def test_what_the_converter_calls_a_bias_may_have_any_shape(tmp_path):
    alpha = {"leakyrelu_alpha": {"f": 0.25}}
    nodes = [
        placeholder("x", [2, 1]),
        const("w"),
        fused("a", "_FusedMatMul", ["x", "w", "x"], ["BiasAdd", "LeakyRelu"], **alpha),
        node("b", "BiasAdd", "a", "x", T=FLOAT, data_format={"s": [*b"NHWC"]}),
        node("y", "Prelu", "b", "w"),
    ]
    path = write(tmp_path, *tfjs.graph(nodes, [weight("w", [[3.0]])]))
    assert only_result(path, [[1], [-1]]).tolist() == [[5], [-6]]


@pytest.mark.parametrize("is_captured", [True, False])
def test_the_initializer_fills_tables(tmp_path, is_captured):
    model = tl.load(write(tmp_path, *tfjs.table(is_captured)), engine="reference")
    assert len(model.inputs) == 1
    (ids,) = model.run({"words": ["bé", "?", "a"]}).values()
    assert (ids.dtype, ids.tolist()) == (np.int64, [2, -1, 1])


def test_functions_get_their_constants(tmp_path):
    assert only_result(write(tmp_path, *tfjs.function_call()), [1]).tolist() == [12]


@pytest.mark.parametrize(
    "names",
    [
        ("a/b/kernel", "a/b/bias", "a/kernel", "a/bias"),
        ("model/inner/a/b/kernel", "model/inner/a/b/bias", "model/a/kernel", "model/a/bias"),
        [f"layers/{x}dense/vars/{n}" for x in ("sequential/layers/", "") for n in (0, 1)],
    ],
)
def test_a_layers_model_binds_weights_by_name(tmp_path, names):
    path = write(tmp_path, *tfjs.nested_layers(names))
    assert only_result(path, [[1]]).tolist() == [[14]]


def test_layers_compute_as_in_tensorflow_js(tmp_path):
    larger = layer("UpSampling2D", "up", size=[1, 2], interpolation="bilinear")
    path = write(tmp_path, *tfjs.layers([1, 2, 1], [larger], []))
    assert only_result(path, [[[[0], [4]]]]).ravel().tolist() == [0, 2, 4, 4]

    settings = {"units": 1, "activation": "tanh", "use_bias": False}
    rnn = layer("RNN", "r", **settings, cell=layer("SimpleRNNCell", "cell", **settings))
    weights = [weight("r/kernel", [[1.0]]), weight("r/recurrent_kernel", [[0.0]])]
    path = write(tmp_path, *tfjs.layers([1, 1], [rnn], weights))
    assert_allclose(only_result(path, [[[1]]]), [[0.761594]], rtol=1e-6)


@pytest.mark.parametrize("make", [tfjs.convolutions, tfjs.nested_layers])
def test_a_changed_shard_gives_no_stale_result(tmp_path, make):
    description, shards = make()
    path, x = write(tmp_path, description, shards), IMAGE if make is tfjs.convolutions else [[1]]
    before = only_result(path, x, engine="compiled")
    (tmp_path / "shard0.bin").write_bytes(bytes(len(shards["shard0.bin"])))
    after = only_result(path, x, engine="compiled")
    assert_array_equal(after, only_result(path, x))
    assert (before != after).any()


def test_json_as_editors_save_it(tmp_path):
    description, shards = tfjs.convolutions()
    path = write(tmp_path, description, shards)
    description = {"notes": "x" * 100_000, **dict(reversed(description.items()))}
    path.write_text(json.dumps(description, indent=2), "utf-8-sig", newline="\r\n")
    assert only_result(path, IMAGE).ravel().tolist() == MAP


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (None, "NotFoundError", "shard1.bin: No such file"),
        (b"abc", "DataLossError", "end within the weight 'slope'"),
        (b"<html>Not found</html>", "DataLossError", "more than the 14 that the manifest lists"),
        (b"version https://git-lfs.github.com", "DataLossError", "Git LFS pointer"),
    ],
)
def test_a_bad_shard(tmp_path, content, error, message):
    path = write(tmp_path, *tfjs.convolutions())
    shard = tmp_path / "shard1.bin"
    shard.write_bytes(content) if content else shard.unlink()
    with pytest.raises(getattr(tl.errors, error), match=f"model.json: .*{message}"):
        tl.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"shard1.bin"', '"../shard1.bin"', "outside the model's folder"),
        ('"shard1.bin"', '"./shard0.bin"', "a shard twice"),
        ('"name": "bias", "shape"', '"name": "other", "shape"', "'bias' is missing"),
        ('"shape": [1],', '"shape": [-1],', "does not describe a weight"),
        ('"scale": 0.5', '"scale": "half"', "cannot be quantised"),
        ('"dtype": "float32"', '"dtype": "float128"', "unknown dtype"),
        ('"size": "-1"', '"size": "any"', "the node 'x' is damaged"),
        ('"a", "filter", ', '"a", ', "takes 4 inputs, but has 3"),
        ('"modelTopology"', '"other"', "no modelTopology"),
        ('"y:0"}}}}', '"y', "damaged or cut off"),
    ],
)
def test_a_bad_description(tmp_path, old, new, message):
    path = write(tmp_path, *tfjs.convolutions())
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tl.errors.Error, match=f"model.json: .*{message}"):
        tl.load(path)


def test_other_refusals(tmp_path, monkeypatch):
    path = write(tmp_path, *tfjs.nested_layers(["z/kernel", "z/bias", "a/kernel", "a/bias"]))
    with pytest.raises(tl.errors.DataLossError, match="'z/kernel' belongs to none"):
        tl.load(path)
    with pytest.raises(tl.errors.InvalidArgumentError, match="load it by its path"):
        tl.load(path.read_bytes())
    monkeypatch.setattr(manifest, "MAX_SHARDS", 0)
    with pytest.raises(tl.errors.ResourceExhaustedError, match="more than 0 shards"):
        tl.load(path)


def test_the_format_before_1_0_is_refused(tmp_path):
    graph = tl.Graph()
    graph.placeholder(tl.float32, name="x")
    (tmp_path / "tensorflowjs_model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (tmp_path / "weights_manifest.json").write_text('[{"paths": [], "weights": []}]')
    with pytest.raises(tl.errors.UnimplementedError, match=r"before 1\.0"):
        tl.load(tmp_path)
