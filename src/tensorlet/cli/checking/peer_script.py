"""What `check --against` runs in the other Python: `python peer_script.py FOLDER`.

It reads job.json and inputs.npz, and writes outputs.npz and reply.json. That Python may be old and
has no tensorlet, so this file stands alone.
"""

from __future__ import annotations

import importlib
import json
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

CALL_SCOPE = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/")


def save_arrays(path: Path, arrays: list[Any]) -> None:
    """Strings go as hexadecimal text, which needs no pickle and keeps trailing NULs."""
    stored = {"count": np.array(len(arrays))}
    for index, value in enumerate(arrays):
        if value is None:
            continue
        array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
        if array.dtype.kind in "OS":
            digits = [item.hex() for item in array.ravel().tolist()]
            array = np.array(digits, str).reshape(array.shape)
        stored[str(index)] = array
    np.savez(path, **stored)  # type: ignore[arg-type]


def load_arrays(path: Path) -> list[Any]:
    with np.load(path) as stored:
        arrays = [stored.get(str(index)) for index in range(stored["count"])]
    for index, array in enumerate(arrays):
        if array is not None and array.dtype.kind == "U":
            items = [bytes.fromhex(item) for item in array.ravel().tolist()]
            arrays[index] = np.array(items, object).reshape(array.shape)
    return arrays


def first_import(*names: str) -> Any:
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise ImportError("it has no " + " or ".join(name.split(".")[0] for name in names))


def name_of(module: Any) -> str:
    package = sys.modules[module.__name__.split(".")[0]]
    titles = {"ai_edge_litert": "LiteRT", "tensorflow": "TensorFlow", "keras": "Keras"}
    return f"{titles.get(package.__name__, package.__name__)} {getattr(package, '__version__', '')}"


def run_graph(job: dict[str, Any], arrays: list[Any]) -> tuple[str, Any, Any]:
    """Like each runner, it returns the runtime's name, the results, and a call to time."""
    tensorflow = first_import("tensorflow")
    tf = tensorflow.compat.v1
    config = tf.ConfigProto(intra_op_parallelism_threads=job["threads"], allow_soft_placement=True)
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        if job["format"] == "SavedModel":
            tf.saved_model.loader.load(session, job["tags"], str(Path(job["path"]).parent))
        elif job["format"] == "MetaGraph":
            saver = tf.train.import_meta_graph(job["path"], clear_devices=True)
            if saver is not None and job["weights"]:
                saver.restore(session, job["weights"])
            session.run(tf.tables_initializer())
        else:
            tf.import_graph_def(read_graph_def(tf, Path(job["path"]).read_bytes()), name="")
            session.run(
                [op for op in session.graph.get_operations() if op.name == "init_all_tables"]
            )
    feed = {port["tensor"]: array for port, array in zip(job["inputs"], arrays)}
    fetches = [port["tensor"] for port in job["outputs"]]
    if job["is_inner"]:
        return name_of(tensorflow), inner_values(tensorflow, session, job, feed), None
    return name_of(tensorflow), session.run(fetches, feed), lambda: session.run(fetches, feed)


def inner_values(tf: Any, session: Any, job: dict[str, Any], feed: dict[str, Any]) -> list[Any]:
    """None for each tensor that TensorFlow does not have."""
    names = [port["tensor"] for port in job["outputs"]]
    present = {y.name for op in session.graph.get_operations() for y in op.outputs}
    if job["signature"] and any(CALL_SCOPE.match(name) for name in set(names) - present):
        return values_within_calls(tf, job, feed)
    found = session.run({name: name for name in names if name in present}, feed)
    return [found.get(name) for name in names]


def values_within_calls(tf: Any, job: dict[str, Any], feed: dict[str, Any]) -> list[Any]:
    """Freezing a signature inlines its calls, under other names for the calls themselves."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = tf.saved_model.load(str(Path(job["path"]).parent), job["tags"])
    frozen = convert_variables_to_constants_v2(model.signatures[job["signature"]])
    ours = [CALL_SCOPE.sub("", port["tensor"]) for port in job["outputs"]]
    theirs = [
        (CALL_SCOPE.sub("", y.name), y) for op in frozen.graph.get_operations() for y in op.outputs
    ]
    counts = Counter(ours) + Counter(name for name, _ in theirs)
    shared = {name: y for name, y in theirs if counts[name] == 2 and name in ours}
    # A signature takes its inputs in the order of their keys.
    inputs = [tf.constant(feed[x["tensor"]]) for x in sorted(job["inputs"], key=lambda x: x["key"])]
    found = frozen.prune(frozen.inputs, shared)(*inputs)
    return [found[name].numpy() if name in found else None for name in ours]


def read_graph_def(tf: Any, data: bytes) -> Any:
    from google.protobuf import message, text_format

    try:
        graph_def = tf.GraphDef.FromString(data)
    except message.DecodeError:
        graph_def = text_format.Parse(data, tf.GraphDef())
    for node in graph_def.node:
        node.device = ""
    return graph_def


def run_lite(job: dict[str, Any], arrays: list[Any]) -> tuple[str, Any, Any]:
    """The numbers are the reference kernels', and the time is that of the default ones."""
    lite = first_import(
        "ai_edge_litert.interpreter",
        "tflite_runtime.interpreter",
        "tensorflow.lite.python.interpreter",
    )
    keeps = {"experimental_preserve_all_tensors": job["is_inner"]}
    try:
        reference = lite.OpResolverType.BUILTIN_REF
        results = lite_call(lite, job, arrays, experimental_op_resolver_type=reference, **keeps)()
    except (RuntimeError, ValueError):  # Some ops have no reference kernel.
        results = lite_call(lite, job, arrays, **keeps)()
    return name_of(lite), results, lite_call(lite, job, arrays, num_threads=job["threads"])


def lite_call(lite: Any, job: dict[str, Any], arrays: list[Any], **options: Any) -> Any:
    interpreter = lite.Interpreter(model_path=job["path"], **options)

    def read(port: dict[str, Any]) -> Any:
        try:
            subgraph, index = port["place"]
            return interpreter.get_tensor(index, *[subgraph] * bool(subgraph))
        except (TypeError, ValueError):
            return None

    if job["signature"]:
        runner = interpreter.get_signature_runner(job["signature"])
        feed = {port["key"]: array for port, array in zip(job["inputs"], arrays)}

        def call_signature() -> list[Any]:
            found = runner(**feed)
            return [found[y["key"]] if y["key"] in found else read(y) for y in job["outputs"]]

        return call_signature

    indices = [port["place"][1] for port in job["inputs"]]
    for index, array in zip(indices, arrays):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def call() -> list[Any]:
        for index, array in zip(indices, arrays):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [read(port) for port in job["outputs"]]

    return call


def run_keras(job: dict[str, Any], arrays: list[Any]) -> tuple[str, Any, Any]:
    tf = first_import("tensorflow")
    tf.config.threading.set_intra_op_parallelism_threads(job["threads"])
    keras = first_import("keras")
    try:
        model = load_keras(keras, job)
    except Exception as error:  # Keras 3 refuses many older files, in many ways.
        try:
            keras = first_import("tf_keras")
        except ImportError:
            raise error from None
        model = load_keras(keras, job)
    by_key = {port["key"]: tf.constant(array) for port, array in zip(job["inputs"], arrays)}
    inputs = tf.nest.map_structure(by_key.get, job["keras_inputs"])
    keys, wanted = tf.nest.flatten(job["keras_outputs"]), [y["key"] for y in job["outputs"]]
    if not set(wanted) <= set(keys):
        keys = wanted
        layers = [tf.nest.flatten(model.get_layer(key).output)[0] for key in keys]
        model, inputs = keras.Model(model.inputs, layers), tf.nest.flatten(inputs)
    function = tf.function(lambda values: model(values, training=False))

    def call() -> list[Any]:
        found = dict(zip(keys, tf.nest.flatten(function(inputs))))
        return [found[key].numpy() for key in wanted]

    return name_of(keras), call(), call


def load_keras(keras: Any, job: dict[str, Any]) -> Any:
    if not job["weights"]:
        return keras.models.load_model(job["path"], compile=False)
    model = keras.models.model_from_json(Path(job["path"]).read_text("utf-8"))
    model.load_weights(job["weights"])
    return model


def median_seconds(call: Any) -> float:
    times: list[float] = []
    call()
    while len(times) < 3 or (len(times) < 1000 and sum(times) < 0.5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text("utf-8"))
    run = {"TFLite": run_lite, "Keras": run_keras}.get(job["format"], run_graph)
    reply: dict[str, Any]
    try:
        runtime, results, call = run(job, load_arrays(folder / "inputs.npz"))
        save_arrays(folder / "outputs.npz", results)
        seconds = None if job["is_inner"] else median_seconds(call)
        reply = {"runtime": runtime.strip(), "seconds": seconds}
    except Exception as error:
        reply = {"error": " ".join(str(error).split())[:500] or type(error).__name__}
    (folder / "reply.json").write_text(json.dumps(reply), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
