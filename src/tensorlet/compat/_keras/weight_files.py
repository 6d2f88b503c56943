"""Weights in the layouts that Keras 2 read and wrote: HDF5 under any name, and checkpoints."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import keras
from keras.src.legacy.saving import json_utils, legacy_h5_format, saving_utils

from tensorlet.core import proto
from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.formats import files, sniffing
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.models.graph_files import OBJECT_GRAPH_KEY
from tensorlet.models.keras.old_weights import from_cudnn
from tensorlet.models.locating import Located

OWN_LOADER = "_load_weights_by_architecture"
"""The attribute of a model from JSON that holds a function of a weights file's path."""


class LoadStatus:
    """What Keras 2 returns for a checkpoint. A weight that it lacks has been refused by then."""

    def expect_partial(self) -> "LoadStatus":
        return self

    assert_consumed = assert_existing_objects_matched = assert_nontrivial_match = expect_partial


@contextmanager
def opened(data: memoryview) -> Iterator[h5py.File]:
    with h5py.File(io.BytesIO(data), "r") as file:
        yield file


def load(
    model: Any, filepath: Any, skip_mismatch: bool = False, **options: Any
) -> LoadStatus | None:
    """None if the file is for Keras's own `load_weights`."""
    if not isinstance(filepath, str | os.PathLike):
        return None
    path = Path(filepath)
    for prefix in path, path / "variables" / "variables":
        if Path(f"{prefix}.index").is_file():
            _load_checkpoint(model, prefix, skip_mismatch)
            return LoadStatus()
    if not path.is_file():
        return None
    data, own = files.read(path), vars(model).get(OWN_LOADER)
    is_strict = not (skip_mismatch or options)
    if own is not None and (is_strict or not model.layers) and own(path):
        return LoadStatus()
    if sniffing.identify(data) is not sniffing.Kind.HDF5:
        return None
    with h5py.File(path, "r") as file:
        group = file.get("model_weights", file)
        if not any(name.startswith("layer_names") for name in group.attrs):
            return None
        if options.get("by_name"):
            legacy_h5_format.load_weights_from_hdf5_group_by_name(group, model, skip_mismatch)
        else:
            legacy_h5_format.load_weights_from_hdf5_group(group, model, skip_mismatch)
    return LoadStatus()


def set_stored_weights(
    method: Any, layer: Any, variables: list[Any], values: list[Any], *args: Any, **kwargs: Any
) -> None:
    """As in Keras 2, a recurrent layer takes the weights of its cuDNN counterpart."""
    values = list(values)
    for at, variable in enumerate(variables[:-2]):
        kernel, recurrent, bias = values[at : at + 3]
        is_cell = variable.name == "kernel" and variables[at + 1].name == "recurrent_kernel"
        if is_cell and len(kernel.shape) == 2 and bias.shape == (2 * kernel.shape[1],):
            gates = recurrent.shape[1] // recurrent.shape[0]
            values[at : at + 3] = from_cudnn(kernel[()], recurrent[()], bias[()], gates=gates)
    method(layer, variables, values, *args, **kwargs)


def copy_weights(source: Any, target: Any) -> None:
    """Layer by layer, since the order within a whole model depends on what is frozen."""
    pairs = zip(source._flatten_layers(), target._flatten_layers(), strict=True)
    for old, new in pairs:
        own = old._trainable_variables + old._non_trainable_variables
        for value, variable in zip(own, new._trainable_variables + new._non_trainable_variables):
            variable.assign(value)
        if hasattr(new, "finalize_state"):
            new.finalize_state()


def save_listed(model: Any, path: str, overwrite: bool = True) -> None:
    if not overwrite and Path(path).exists():
        raise FileExistsError(f"{path} exists, and overwrite is false")
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        legacy_h5_format.save_weights_to_hdf5_group(file, model)
    with files.write_whole(path) as stream:
        stream.write(buffer.getbuffer())


def restore_training(model: Any, found: Located, file: KerasFile) -> None:
    """Compiles the model as its file says. An `.h5` file may hold the optimiser's state too."""
    if found.kind is not sniffing.Kind.HDF5:
        if config := file.config.get("compile_config"):
            model.compile_from_config(json.loads(json.dumps(config)))
        return
    with opened(found.data) as stored:
        if (text := stored.attrs.get("training_config")) is None:
            return
        config = json_utils.decode(text.decode() if isinstance(text, bytes) else text)
        has_state = "optimizer_weights" in stored
        state = legacy_h5_format.load_optimizer_weights_from_hdf5_group(stored) if has_state else []
        state = [value[()] for value in state]
    config = {"loss_weights": None, **_with_todays_keys(config)}
    with keras.saving.custom_object_scope(vars(keras.optimizers.schedules)):
        model.compile(**saving_utils.compile_args_from_training_config(config))
    # Keras 2 stores other variables in another order, so its optimisers start anew, as in Keras 3.
    if state and (file.version or "").startswith("3"):
        model.optimizer.build(model.trainable_variables)
        model.optimizer.set_weights(state)


def _with_todays_keys(config: Any) -> Any:
    """A config of Keras 2 without the markers and defaults that Keras 3 does not know."""
    if isinstance(config, list):
        return list(map(_with_todays_keys, config))
    if not isinstance(config, dict):
        return config.removeprefix("Custom>") if isinstance(config, str) else config
    if hasattr(keras.losses, config.get("class_name") or ""):
        config = {**config, "config": {k: x for k, x in config["config"].items() if k != "fn"}}
    old_defaults = {"name": None, "reduction": "auto"}
    return {
        key: _with_todays_keys(item)
        for key, item in config.items()
        if not (key in old_defaults and item == old_defaults[key])
    }


def _load_checkpoint(model: Any, prefix: Path, skip_mismatch: bool) -> None:
    """Keras 2 stores each variable under the attributes that lead to it from the model."""
    checkpoint = finding.open_prefix(prefix)
    if OBJECT_GRAPH_KEY not in checkpoint:
        raise InvalidValueError(
            f"{prefix} is a checkpoint by names; read it with tf.train.load_checkpoint"
        )
    nodes = proto.coerce(proto.TrackableObjectGraph, checkpoint.view(OBJECT_GRAPH_KEY).item()).nodes
    values, seen, pending = {}, set(), [(model, 0)]
    for item, number in pending:
        if (id(item), number) in seen or not 0 <= number < len(nodes):
            continue
        seen.add((id(item), number))
        keys = {attribute.name: attribute.checkpoint_key for attribute in nodes[number].attributes}
        if isinstance(item, keras.Variable) and "VARIABLE_VALUE" in keys:
            values[id(item)] = checkpoint[keys["VARIABLE_VALUE"]]
        children = ((_child(item, x.local_name), x.node_id) for x in nodes[number].children)
        pending += [(child, node) for child, node in children if child is not None]
    fitting = [x for x in model.weights if id(x) in values and values[id(x)].shape == x.shape]
    if not model.weights or (len(fitting) < len(model.weights) and not skip_mismatch):
        lacking = [x.path for x in model.weights if not any(x is other for other in fitting)]
        reason = f"has no value that fits {listing(lacking)}" if lacking else "needs a built model"
        raise InvalidValueError(f"the checkpoint {prefix} {reason}")
    for variable in fitting:
        variable.assign(values[id(variable)])
    for layer in model._flatten_layers():
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()


def _child(item: Any, name: str) -> Any:
    if isinstance(item, list | tuple):
        return item[int(name)] if name.isdigit() and int(name) < len(item) else None
    if isinstance(item, dict):
        return item.get(name)
    if not isinstance(item, keras.Layer):
        return None
    if name.startswith("layer_with_weights-"):
        return _child([x for x in getattr(item, "layers", ()) if x.weights], name.partition("-")[2])
    own = item._trainable_variables + item._non_trainable_variables
    named = next((variable for variable in own if variable.name == name), None)
    return vars(item).get(name, vars(item).get(f"_{name}", named))
