"""Damages a Keras file's config, weights or zip structure, then loads and runs it.

HDF5 files are changed through h5py, so they stay well formed: that library's parser is not ours.
"""

import io
import json
import random
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from fuzz.mutations import TEXTS, mutate_bytes, mutate_json
from fuzz.running import load_and_run
from tests.support.keras_files import RECORDED, archive_bytes, input_layer, layer, sequential
from tests.support.model_files import DIGITS

WEIGHTS = "model.weights.h5"
_DTYPES = ("f2", "f8", ">f4", "g", "i1", "i8", "u8", "?", "c8", "S3", "V2", "f4,f4")
_ODD_VALUES = (
    *(0, 1.5, "", "3.0.0", "1", np.bytes_(b"\xff"), [], [1, 2], [b"a", b"a"], [[b""]]),
    h5py.Empty("f4"),
)


def check(seed):
    rng = random.Random(seed)
    if rng.random() < 0.3:
        content = _damaged_hdf5(rng, (RECORDED.parent / "keras2/model.h5").read_bytes())
    else:
        content = _damaged_archive(rng, dict(rng.choice(_archives())))
    load_and_run(rng, content)


def compressed(seed):
    """Quantised layers and the optimisation toolkit's wrappers, with their weights in shards."""
    rng = random.Random(seed)
    entry, version, weights = rng.choice(_compressed_layers())
    members = _members(
        io.BytesIO(archive_bytes(sequential(input_layer("x", 2), entry), weights, version))
    )
    if rng.random() < 0.5:
        load_and_run(rng, _damaged_archive(rng, members))
        return
    shards = dict.fromkeys(("a.h5", "b.h5"), members.pop(WEIGHTS))
    for turn, name in enumerate(shards):
        with h5py.File(buffer := io.BytesIO(shards[name]), "r+") as file:
            for owner, values in weights.items():
                for index in range(turn, len(values), 2):
                    del file[f"{owner}/vars/{index}"]
        shards[name] = buffer.getvalue()
    shard_map = json.dumps({"weight_map": {owner: list(shards) for owner in weights}}).encode()
    if rng.random() < 0.5:
        shard_map = _damaged_json(rng, shard_map)
    else:
        shards["a.h5"] = _damaged_hdf5(rng, shards["a.h5"])
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (members | shards | {"model.weights.json": shard_map}).items():
            Path(folder, name).write_bytes(content)
        load_and_run(rng, folder)


def _compressed_layers():
    kernel, row, codes = np.ones((2, 2), "f4"), np.ones(2, "f4"), np.ones((2, 2), "i1")
    quantised = {
        "int8": [codes, row, row],
        "int4/-1": [codes[:, :1], row, row],
        "int4/1": [codes[:, :1], row, kernel, codes, row],
    }
    activation = {"class_name": "QuantizeAwareActivation", "config": {"activation": "relu"}}
    settings = {
        "weight_attrs": ["kernel"],
        "activation_attrs": ["activation"],
        "quantize_output": False,
    }
    scheme = {"class_name": "Default8BitQuantizeConfig", "config": settings}
    aware, plain = (layer("Dense", "d", units=2, activation=x) for x in (activation, "linear"))
    wrappers = {
        "quantize_wrapper_v2": (
            layer("QuantizeWrapperV2", "y", layer=aware, quantize_config=scheme),
            [kernel, np.int32(0), *np.float32([-1, 1, 0, 2])],
            [row],
        ),
        "prune_low_magnitude": (
            layer("PruneLowMagnitude", "y", layer=plain),
            [kernel, kernel, np.float32(0), np.int64(9)],
            [kernel, row],
        ),
    }
    return [
        (
            layer("Dense", "y", units=2, dtype=f"{mode}_from_float32"),
            "3.16.0",
            {"layers/dense": own},
        )
        for mode, own in quantised.items()
    ] + [
        (entry, "2.15.0", {f"layers/{name}": own, f"layers/{name}/layer": inner})
        for name, (entry, own, inner) in wrappers.items()
    ]


def _members(source):
    with zipfile.ZipFile(source) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@cache
def _archives():
    recorded = [data for name, data in _members(RECORDED).items() if name.endswith(".keras")]
    return [_members(DIGITS / "digits.keras")] * 4 + [_members(io.BytesIO(x)) for x in recorded]


def _damaged_json(rng, text):
    if rng.random() < 0.1:
        return mutate_bytes(rng, text)
    return json.dumps(mutate_json(rng, json.loads(text))).encode()


def _damaged_archive(rng, members):
    kind = rng.choices(("config", "metadata", "weights", "members", "zip"), (8, 1, 6, 2, 2))[0]
    if kind in ("config", "metadata"):
        members[f"{kind}.json"] = _damaged_json(rng, members[f"{kind}.json"])
    elif kind == "weights":
        members[WEIGHTS] = _damaged_hdf5(rng, members[WEIGHTS])
    entries = list(members.items())
    if kind == "members":
        name, content = entries.pop(rng.randrange(len(entries)))
        names = (name, name, f"{name}/", f"a/{name}", f"../{name}", f"assets/{name}", *members)
        contents = (content, b"", b"[]", b"\xff", content[:100], *members.values())
        entries += [(rng.choice(names), rng.choice(contents)) for _ in range(rng.randrange(3))]
    compression = rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with (
        warnings.catch_warnings(action="ignore"),  # Of names that are there twice.
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive,
    ):
        for name, content in entries:
            archive.writestr(zipfile.ZipInfo(name), content, compression, 1)
        headers = [member.header_offset for member in archive.infolist()]
    content = buffer.getvalue()
    if kind != "zip":
        return content
    start = rng.choice([*headers, *(len(content) - back for back in (40, 80, 120, 160, 200))])
    return content[:start] + mutate_bytes(rng, content[start : start + 40]) + content[start + 40 :]


def _damaged_hdf5(rng, content):
    with h5py.File(buffer := io.BytesIO(content), "r+") as file:
        for _ in range(rng.choice((1, 1, 2))):
            paths = []
            file.visit(paths.append)
            datasets = [path for path in paths if isinstance(file[path], h5py.Dataset)]
            attributes = [(path, name) for path in ["/", *paths] for name in file[path].attrs]
            kind = rng.randrange(5)
            if kind < 2 and datasets:
                _change_weight(rng, file, rng.choice(datasets))
            elif kind < 4 and file.attrs:
                own = [("/", name) for name in file.attrs] * 3
                path, name = rng.choice(attributes + own)
                _change_attribute(rng, file[path].attrs, name)
            elif paths:
                _change_link(rng, file, rng.choice(paths), rng.choice(paths))
    return buffer.getvalue()


def _change_weight(rng, file, path):
    shape = list(file[path].shape or ())
    del file[path]
    kind = rng.randrange(6)
    if kind < 2:
        file[path] = np.ones([min(length, 300) for length in shape], rng.choice(_DTYPES))
    elif kind == 2:
        file[path] = rng.choice(_ODD_VALUES)
    else:
        place = rng.randint(0, len(shape))
        lengths = rng.choices((0, 1, 2, 7, 10**5, 2**31), k=rng.choice((0, 1, 1, 2)))
        shape[place : place + rng.randrange(2)] = lengths
        if np.prod(shape, dtype=float) < 2.0**60:
            file.create_dataset(path, shape, "f4")  # It takes no room until it is written.


def _change_attribute(rng, attributes, name):
    value, kind = attributes[name], rng.randrange(8)
    if kind == 0:
        del attributes[name]
    elif kind > 1 and name == "model_config" and isinstance(value, str) and value[:1] == "{":
        attributes[name] = json.dumps(mutate_json(rng, json.loads(value)))
    elif kind > 2 and isinstance(value, np.ndarray) and value.ndim == 1:
        names = [str(item, "latin-1") if isinstance(item, bytes) else str(item) for item in value]
        place = rng.randint(0, len(names))
        names[place : place + rng.randrange(2)] = rng.sample([*names, *TEXTS], rng.randrange(2))
        attributes[name] = [item.encode() for item in names]
    else:
        attributes[name] = rng.choice(_ODD_VALUES)


def _change_link(rng, file, path, other):
    member, kind = file[path], rng.randrange(6)
    del file[path]
    if kind == 0:
        parent, _, name = path.rpartition("/")
        renamed = f"{parent}/{rng.choice((f'{name}_1', f'{name}_99', *TEXTS[1:]))}"
        if renamed not in file:
            file[renamed] = member
    elif kind == 1:
        file[path] = h5py.SoftLink(rng.choice(("/", f"/{other}", f"/{path}", "/missing")))
    elif kind == 2 and not f"{other}/".startswith(f"{path}/"):
        file[path] = file[other]
    elif kind == 3:
        file.create_group(path)
    elif kind == 4:
        file[path] = 1.0
