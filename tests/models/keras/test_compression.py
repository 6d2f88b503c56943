"""Sharded weights, quantised policies, and the wrappers of the model optimisation toolkit."""

import io
import json
import pickle
import zipfile

import h5py
import numpy as np
import pytest

import tensorlet as tl
from tests.support.keras_files import (
    archive_bytes,
    h5_bytes,
    input_layer,
    layer,
    normal,
    run,
    sequential,
)
from tests.support.ops import assert_close

X, KERNEL, BIAS = normal(4, 3), normal(3, 5), normal(5)
CODES = np.arange(-8, 7, dtype=np.int8).reshape(3, 5)
SCALE = abs(BIAS) + 1


def model_of(entry):
    return sequential(input_layer("x", 3), entry)


def write_shards(folder, kernel=KERNEL):
    """The bias is weight 1 of its layer, in a shard of its own."""
    (folder / "model.json").write_text(json.dumps(model_of(layer("Dense", "y", units=5))))
    names = ["model_00000.weights.h5", "model_00001.weights.h5"]
    for index, (name, value) in enumerate(zip(names, (kernel, BIAS))):
        with h5py.File(folder / name, "w") as file:
            file[f"layers/dense/vars/{index}"] = value
    shard_map = {"weight_map": {"/layers/dense/vars": names[::-1]}}
    (folder / "model.weights.json").write_text(json.dumps(shard_map))


def test_shards_load_by_folder_file_or_archive_and_pickle(tmp_path):
    write_shards(tmp_path)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        for path in tmp_path.iterdir():
            members.write(path, path.name)
    for source in tmp_path, tmp_path / "model.json", archive.getvalue():
        assert_close(run(source, X), X @ KERNEL + BIAS)
    pickled = pickle.dumps(tl.load(tmp_path))
    (tmp_path / "model_00001.weights.h5").unlink()
    assert_close(pickle.loads(pickled).run({"x": X})["y"], X @ KERNEL + BIAS)


def test_a_changed_shard_is_not_served_from_the_cache(tmp_path):
    for kernel in KERNEL, np.round(KERNEL):
        write_shards(tmp_path, kernel)
        assert_close(tl.load(tmp_path, engine="compiled").run({"x": X})["y"], X @ kernel + BIAS)


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        (["absent.h5"], tl.errors.NotFoundError, "absent.h5"),
        (["../model_00000.weights.h5"], tl.errors.PermissionDeniedError, "outside"),
        (["model.json"], tl.errors.DataLossError, "the shard 'model.json'"),
        (["model_00000.weights.h5"], tl.errors.DataLossError, "has 2, but the file holds 1"),
        ([7], tl.errors.DataLossError, "map of shards"),
    ],
)
def test_bad_maps_of_shards(tmp_path, names, error, message):
    write_shards(tmp_path)
    (tmp_path / "model.weights.json").write_text(json.dumps({"weight_map": {"a": names}}))
    with pytest.raises(error, match=message):
        tl.load(tmp_path)


def packed(codes, axis):
    codes = np.moveaxis(codes, axis, 0)
    codes = np.concatenate([codes, np.zeros_like(codes[: len(codes) % 2])])
    return np.moveaxis(codes[::2] & 15 | codes[1::2] << 4, 0, axis)


def run_dense(policy, weights, version):
    config = model_of(layer("Dense", "y", units=5, dtype=f"{policy}_from_float32"))
    return run(archive_bytes(config, {"layers/dense": weights}, version), X)


def test_int8_and_early_int4_round_their_inputs():
    factor = 127 / abs(X).max(-1, keepdims=True)
    expected = np.round(X * factor) @ CODES / (factor * SCALE) + BIAS
    assert_close(run_dense("int8", [CODES, BIAS, SCALE], "3.16.0"), expected)
    assert_close(run_dense("int4", [packed(CODES, 0), BIAS, SCALE], "3.11.0"), expected)


def test_later_int4_goes_by_channels_or_blocks():
    kernel = packed(CODES, 1)
    assert_close(run_dense("int4/-1", [kernel, BIAS, SCALE], "3.16.0"), X @ (CODES / SCALE) + BIAS)
    scales, zeros, groups = normal(2, 5), CODES[:2], np.array([0, 0, 1])
    got = run_dense("int4/2", [kernel, BIAS, scales, zeros, groups.astype("f")], "3.16.0")
    assert_close(got, X @ (scales[groups] * (CODES - zeros[groups])) + BIAS)


def test_gradients_pass_through_the_rounding():
    config = model_of(layer("Dense", "y", units=5, dtype="int8_from_float32"))
    model, x = (
        tl.load(archive_bytes(config, {"layers/dense": [CODES, BIAS, SCALE]})),
        tl.constant(X),
    )
    with tl.GradientTape() as tape:
        tape.watch(x)
        y = model(x)["y"]
    assert_close(tape.gradient(y, x).numpy(), np.tile((CODES / SCALE).sum(1), (4, 1)))


def wrapped(class_name, activation="linear", **config):
    inner = layer("Dense", "dense", units=5, activation=activation)
    return model_of(layer(class_name, "y", layer=inner, **config))


def test_pruning_applies_its_masks():
    config, mask = wrapped("PruneLowMagnitude"), (KERNEL > 0).astype("f")
    own, path = [mask, np.float32(0), np.int64(9)], "layers/prune_low_magnitude"
    archive = archive_bytes(config, {path: [KERNEL, *own], f"{path}/layer": [KERNEL, BIAS]}, "2.15")
    for data in h5_bytes(config, {"y": [KERNEL, BIAS, *own]}), archive:
        assert_close(run(data, X), X @ (KERNEL * mask) + BIAS)


def test_clustering_takes_the_nearest_centroids():
    stale = np.zeros((3, 5), np.int64)
    weights = {"d/bias:0": BIAS, "d/kernel:0": KERNEL, "y/c:0": np.float32([-1, 1]), "y/i:0": stale}
    data = h5_bytes(wrapped("ClusterWeights"), {"y": weights})
    assert_close(run(data, X), X @ np.sign(KERNEL) + BIAS)


def test_quantisation_aware_layers_keep_to_their_ranges():
    activation = {"class_name": "QuantizeAwareActivation", "config": {"activation": "relu"}}
    settings = {"weight_attrs": ["kernel"], "activation_attrs": ["activation"]}
    scheme = {"class_name": "Default8BitQuantizeConfig", "config": settings}
    scheme["config"]["quantize_output"] = False
    config = wrapped("QuantizeWrapperV2", activation, quantize_config=scheme)
    own, path = [np.int32(0), *np.float32([-1.27, 1.27, 0, 2.55])], "layers/quantize_wrapper_v2"
    archive = archive_bytes(config, {path: [KERNEL, *own], f"{path}/layer": [BIAS]}, "2.15")
    expected = (X @ KERNEL.clip(-1.27, 1.27).round(2) + BIAS).clip(0, 2.55).round(2)
    for data in h5_bytes(config, {"y": [KERNEL, BIAS, *own]}), archive:
        assert_close(run(data, X), expected)
    scheme["class_name"] = "MyConfig"
    with pytest.raises(tl.errors.UnimplementedError, match="a custom one, MyConfig"):
        tl.load(h5_bytes(config, {"y": []}))
