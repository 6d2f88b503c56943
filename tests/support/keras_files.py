"""Writes small Keras files, in the spelling of any generation."""

import io
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np

import tensorlet as tl

RECORDED = Path(__file__).parents[1] / "data" / "keras_results.zip"


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def layer(class_name, name, *nodes, **config):
    """Each node lists the layers that feed one call, as names or whole references."""
    inbound = [[[x, 0, 0, {}] if isinstance(x, str) else x for x in node] for node in nodes]
    config = {"name": name, **config}
    return {"class_name": class_name, "name": name, "config": config, "inbound_nodes": inbound}


def input_layer(name, *shape, dtype="float32"):
    return layer("InputLayer", name, batch_input_shape=[None, *shape], dtype=dtype)


def sequential(*layers):
    return {"class_name": "Sequential", "config": {"name": "stack", "layers": list(layers)}}


def functional(layers, inputs, outputs, *nodes, name="model"):
    ends = {
        key: [[x, 0, 0] if isinstance(x, str) else x for x in side]
        for key, side in (("input_layers", inputs), ("output_layers", outputs))
    }
    return layer("Functional", name, *nodes, layers=layers, **ends)


def h5_bytes(config, weights, version="2.15.0", backend="tensorflow"):
    """`weights` has a list, or a dict by name, for each layer. Without a config it is only them."""
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.attrs["keras_version"] = version
        if backend:
            file.attrs["backend"] = backend
        if config is not None:
            file.attrs["model_config"] = json.dumps(config)
        root = file if config is None else file.create_group("model_weights")
        root.attrs["layer_names"] = [name.encode() for name in weights]
        for name, arrays in weights.items():
            if not isinstance(arrays, dict):
                arrays = {f"{name}/w{index}:0": array for index, array in enumerate(arrays)}
            group = root.create_group(name)
            group.attrs["weight_names"] = [key.encode() for key in arrays]
            for key, array in arrays.items():
                group[key] = array
    return buffer.getvalue()


def archive_bytes(config, weights, version="3.5.0", assets=None, separator="/", compression=0):
    """`weights` has a list for each path, such as `layers/dense`."""
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        for path, arrays in weights.items():
            group = file.create_group(path.replace("/", separator)).create_group("vars")
            for index, array in enumerate(arrays):
                group[str(index)] = array
    with zipfile.ZipFile(archive := io.BytesIO(), "w", compression) as members:
        members.writestr("metadata.json", json.dumps({"keras_version": version}))
        members.writestr("config.json", json.dumps(config))
        members.writestr("model.weights.h5", buffer.getvalue())
        for name, content in (assets or {}).items():
            members.writestr(name, content)
    return archive.getvalue()


def run(source, *arrays, **options):
    """The model's only output."""
    model = tl.load(source, engine="reference", **options)
    (result,) = model.run(dict(zip(model.inputs, arrays, strict=True))).values()
    return result


def run_layer(entry, weights, x, **writer):
    config = sequential(input_layer("x", *x.shape[1:]), entry)
    return run(h5_bytes(config, {entry["name"]: weights}, **writer), x)
