"""Time one run of each model in a folder of cases, beside TensorFlow or LiteRT, on one thread.

    python benchmarks/cases.py FOLDER --peer PYTHON [NAME ...]

A case is a folder with a model, `data.npz`, and a `case.json` that gives the model's `path`,
`format` and `tags`, and its `runs`, each with a `signature` and the `inputs` and `outputs` by
name. The first run is timed: the median of the calls that fit in a third of a second.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Any]
NOTABLE_MICROSECONDS = 100


def read_array(arrays: Any, key: str) -> np.ndarray:
    if key in arrays:
        return arrays[key]
    data, lengths = arrays[f"{key}.bytes"].tobytes(), arrays[f"{key}.lengths"]
    stops = np.cumsum(lengths)
    items = [data[stop - length : stop] for stop, length in zip(stops, lengths.flat)]
    return np.array(items, object).reshape(lengths.shape)


def in_tensorlet(path: Path, case: dict, run: dict, inputs: dict) -> Run:
    import tensorlet as tl

    model, outputs = tl.load(path, tags=case.get("tags"), threads=1), list(run["outputs"])
    return lambda: model.run(inputs, signature=run["signature"], outputs=outputs)


def in_litert(path: Path, case: dict, run: dict, inputs: dict) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    if run["signature"]:
        runner = interpreter.get_signature_runner(run["signature"])
        return lambda: runner(**inputs)
    indices = {item["name"]: item["index"] for item in interpreter.get_input_details()}
    results = [item["index"] for item in interpreter.get_output_details()]
    for name, array in inputs.items():
        interpreter.resize_tensor_input(indices[name], array.shape)
    interpreter.allocate_tensors()

    def invoke() -> list[np.ndarray]:
        for name, array in inputs.items():
            interpreter.set_tensor(indices[name], array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return invoke


def in_tensorflow(path: Path, case: dict, run: dict, inputs: dict) -> Run:
    """Through a Session, which has less overhead per call than a restored function."""
    import tensorflow.compat.v1 as tf

    for library in filter(find_spec, ("tensorflow_text", "tensorflow_decision_forests")):
        import_module(library)  # It registers its ops.
    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    session, fetches = tf.Session(graph=tf.Graph(), config=config), list(run["outputs"])
    with session.graph.as_default():
        if case["format"] == "saved_model":
            meta = tf.saved_model.loader.load(session, case["tags"], str(path), clear_devices=True)
            if run["signature"]:
                signature = meta.signature_def[run["signature"]]
                inputs = {signature.inputs[key].name: value for key, value in inputs.items()}
                fetches = [signature.outputs[key].name for key in fetches]
        elif case["format"] == "checkpoint":
            saver = tf.train.import_meta_graph(str(path), clear_devices=True)
            saver.restore(session, str(path.with_suffix("")))
        else:
            tf.import_graph_def(read_graph_def(tf, path), name="")
            if any(op.name == "init_all_tables" for op in session.graph.get_operations()):
                session.run("init_all_tables")
    call = session.make_callable(fetches, list(inputs))
    return lambda: call(*inputs.values())


def read_graph_def(tf: Any, path: Path) -> Any:
    from google.protobuf import text_format

    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), tf.GraphDef())
    return tf.GraphDef.FromString(path.read_bytes())


def microseconds(folder: Path, side: str) -> float:
    case = json.loads((folder / "case.json").read_text())
    run, arrays = case["runs"][0], np.load(folder / "data.npz")
    inputs = {name: read_array(arrays, key) for name, key in run["inputs"].items()}
    peer = in_litert if case["format"] == "tflite" else in_tensorflow
    call = (in_tensorlet if side == "ours" else peer)(folder / case["path"], case, run, inputs)
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.33:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def work(side: str, *folders: str) -> None:
    for folder in map(Path, folders):
        try:
            print(json.dumps([folder.name, microseconds(folder, side)]), flush=True)
        except Exception as error:  # A peer cannot run every model.
            print(f"{folder.name} ({side}): {str(error)[:100]!r}", file=sys.stderr)


def measure(python: str, side: str, folders: list[Path]) -> dict[str, float]:
    settings = {"OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [python, __file__, "--work", side, *map(str, folders)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | settings)
    return dict(json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer", required=True, help="a Python with TensorFlow and LiteRT")
    args = parser.parse_intermixed_args()
    names = args.names or sorted(path.parent.name for path in args.folder.glob("*/case.json"))
    folders = [args.folder / name for name in names]
    ours, theirs = measure(sys.executable, "ours", folders), measure(args.peer, "peer", folders)

    print(f"{'model':34}{'tensorlet':>12}{'peer':>12}{'ratio':>8}   (microseconds)")
    for name in names:
        us, them = ours.get(name, np.nan), theirs.get(name, np.nan)
        print(f"{name:34}{us:12.0f}{them:12.0f}{us / them:8.2f}")
    both = [name for name in names if name in ours and name in theirs]
    ratios = [ours[name] / theirs[name] for name in both if theirs[name] > NOTABLE_MICROSECONDS]
    extra = [ours[name] - theirs[name] for name in both if theirs[name] <= NOTABLE_MICROSECONDS]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{len(ratios)} longer runs: geometric mean {mean:.2f}, worst {max(ratios):.2f}")
    if extra:
        print(f"{len(extra)} shorter runs: at most {max(extra):.0f} microseconds more")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(*sys.argv[2:])
    else:
        main()
