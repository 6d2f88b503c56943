import io
import json
import pickle
import re
import shutil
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

X, FIRST, SECOND = normal(2, 3), normal(3, 4), normal(4, 2)
EXPECTED = X @ FIRST @ SECOND
CONFIG = sequential(
    input_layer("x", 3),
    layer("Dense", "a", units=4, use_bias=False, kernel_initializer={"class_name": "Custom"}),
    layer("Dense", "b", units=2, use_bias=False),
)
LISTED = {"a": [FIRST], "b": [SECOND]}
TREE = {"layers/dense": [FIRST], "layers/dense_1": [SECOND], "optimizer": [normal(7)]}
OLD_TREE = {
    "_layer_checkpoint_dependencies/dense": [FIRST],
    "_layer_checkpoint_dependencies/dense_2": [SECOND],
}
FILES = {
    "h5": h5_bytes(CONFIG, LISTED),
    "archive": archive_bytes(CONFIG, TREE),
    "deflated": archive_bytes(CONFIG, TREE, compression=zipfile.ZIP_DEFLATED),
    "windows": archive_bytes(CONFIG, TREE, "2.15.0", separator="\\"),
    "keras 2.13": archive_bytes(CONFIG, OLD_TREE, "2.13.1"),
    "keras 2.13 on windows": archive_bytes(CONFIG, OLD_TREE, "2.13.1", separator="\\"),
}


def edited(change):
    with h5py.File(buffer := io.BytesIO(FILES["h5"]), "r+") as file:
        del file["model_weights/a/a/w0:0"]
        change(file["model_weights/a/a"])
    return buffer.getvalue()


@pytest.mark.parametrize("kind", FILES)
def test_the_content_decides_the_container(kind, tmp_path):
    (tmp_path / "model.bin").write_bytes(FILES[kind])
    assert_close(run(tmp_path / "model.bin", X), EXPECTED)


def test_an_unpacked_archive_has_its_vocabulary_and_pickles_whole(tmp_path):
    config = sequential(
        input_layer("x", dtype="string"), layer("StringLookup", "id", oov_token="?")
    )
    assets = {"assets/layers/string_lookup/vocabulary.txt": "?\r\nred\r\ngrün"}
    zipfile.ZipFile(io.BytesIO(archive_bytes(config, {}, assets=assets))).extractall(tmp_path / "m")
    pickled = pickle.dumps(tl.load(tmp_path / "m"))
    shutil.rmtree(tmp_path / "m")
    assert pickle.loads(pickled).run({"x": ["grün", "blue", "red"]})["id"].tolist() == [2, 0, 1]


@pytest.mark.parametrize("text", [json.dumps(CONFIG), json.dumps(json.dumps(CONFIG))])
def test_an_architecture_takes_the_weights_beside_it(text, tmp_path):
    (tmp_path / "net.json").write_text(text)
    with pytest.raises(tl.errors.NotFoundError, match="weights="):
        tl.load(tmp_path / "net.json")
    (tmp_path / "best.h5").write_bytes(h5_bytes(None, {"other": [FIRST], "names": [SECOND]}))
    assert_close(run(tmp_path / "net.json", X), EXPECTED)
    assert_close(run(tmp_path, X), EXPECTED)
    (tmp_path / "last.h5").write_bytes(h5_bytes(None, {"a": [-FIRST], "b": [SECOND]}))
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"'best\.h5', 'last\.h5'"):
        tl.load(tmp_path / "net.json")
    assert_close(run(text.encode(), X, weights=tmp_path / "last.h5"), -EXPECTED)


def test_nothing_outside_the_file_is_read(tmp_path):
    (tmp_path / "raw").write_bytes(FIRST.tobytes())
    (tmp_path / "other.h5").write_bytes(FILES["h5"])
    target = (str(tmp_path / "other.h5"), "model_weights/a/a/w0:0")
    layout = h5py.VirtualLayout(FIRST.shape, np.float32)
    layout[:] = h5py.VirtualSource(*target, FIRST.shape)
    for change in (
        lambda group: group.update({"w0:0": h5py.ExternalLink(*target)}),
        lambda group: group.create_dataset("w0:0", (3, 4), "f4", external=str(tmp_path / "raw")),
        lambda group: group.create_virtual_dataset("w0:0", layout),
    ):
        (tmp_path / "model.h5").write_bytes(FILES["h5"])
        with h5py.File(tmp_path / "model.h5", "r+") as file:
            del file[target[1]]
            change(file["model_weights/a/a"])
        with pytest.raises(tl.errors.PermissionDeniedError, match="external"):
            tl.load(tmp_path / "model.h5")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (h5_bytes(None, LISTED), "only weights"),
        (h5_bytes({"class_name": "MyNet", "config": {"width": 3}}, {}), r"subclassed.*MyNet"),
        (h5_bytes({"class_name": "Model"}, {}), "subclassed"),
        (h5_bytes(CONFIG, {"a": [FIRST]}), "2 layers with weights, but the file has 1"),
        (h5_bytes(CONFIG, {"a": [FIRST, X], "b": [SECOND]}), "'a' .* has 1, but the file holds 2"),
        (h5_bytes(CONFIG, {"a": [SECOND], "b": [FIRST]}), r"'a' .* 'kernel' has the shape \[4, ?2"),
        (edited(lambda group: None), "listed, but missing"),
        (edited(lambda group: group.create_dataset("w0:0", (1 << 40,), "f4")), "claims the shape"),
        (
            edited(lambda group: group.create_dataset("w0:0", (3,), h5py.vlen_dtype("f4"))),
            "neither",
        ),
        (re.sub(rb"(?s)(GCOL.{12}).{16}", lambda heap: heap[1] + bytes(16), FILES["h5"]), "heap"),
        (FILES["h5"][:3000], "damaged or cut off"),
        (FILES["archive"].replace(FIRST.tobytes(), bytes(48)), "checksum"),
        (json.dumps(CONFIG).encode(), "architecture alone"),
    ],
    ids=range(13),
)
def test_a_wrong_file_is_named_for_what_it_is(data, message):
    with pytest.raises(tl.errors.Error, match=message):
        tl.load(data)
