"""Times calls from C, on tensorlet's library and on TensorFlow's.

    python benchmarks/c_api.py FOLDER --peer PYTHON [--threads N] [--quick] [--also MODEL ...]

PYTHON is an interpreter that has TensorFlow, whose package holds the C library. It writes the two
models into FOLDER the first time. One binary, built from `c_api.c`, runs on each library in turn.
MODEL is a further SavedModel with one input of floats.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
GOALS = {"eager add 2x2": 1.0, "half_plus_two": 0.5, "mobilenet_v2": 0.6}
"""The most that tensorlet may take, as a share of TensorFlow's time."""


def write_models(folder: Path) -> None:
    import keras
    import tensorflow as tf
    from make_models import vision, write_saved_model

    line = tf.Module()
    line.a, line.b = tf.Variable(0.5), tf.Variable(2.0)
    predict = tf.function(lambda x: {"y": line.a * x + line.b})
    signature = predict.get_concrete_function(tf.TensorSpec([None, 1]))
    tf.saved_model.save(line, str(folder / "half_plus_two"), signature)
    write_saved_model(*vision(keras.applications.MobileNetV2, 224), folder / "mobilenet_v2")


def arguments_for(path: Path) -> list[str]:
    import tensorlet as tl

    signature = tl.load(path).meta_graph_def.signature_def["serving_default"]
    (feed,), fetch = signature.inputs.values(), signature.outputs[min(signature.outputs)]
    lengths = [str(max(dim.size, 1)) for dim in feed.tensor_shape.dim]
    return [str(path), feed.name, fetch.name, *lengths]


def output_of(*command: object, **variables: str) -> str:
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **variables}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.strip()


def main() -> None:
    from tensorlet.capi.install import install

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--also", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    models = [options.folder / "half_plus_two", options.folder / "mobilenet_v2", *options.also]
    if not models[1].exists():
        output_of(options.peer, __file__, "--write", options.folder)
    jobs = {"eager add 2x2": [], **{path.name: arguments_for(path) for path in models}}
    code = "import importlib.util; print(importlib.util.find_spec('tensorflow').origin)"
    tensorflow = Path(output_of(options.peer, "-c", code)).parent

    with tempfile.TemporaryDirectory() as scratch:
        ours, program = install(Path(scratch))[0].parent, Path(scratch, "c_api")
        output_of(
            *("cc", "-O2", HERE / "c_api.c", "-o", program, f"-I{scratch}/include"),
            *(f"-L{tensorflow}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"),
            "-Wl,--allow-shlib-undefined",
        )
        print(f"{'microseconds':24}{'tensorlet':>12}{'TensorFlow':>12}{'ratio':>8}{'goal':>8}")
        for name, arguments in jobs.items():
            command = program, 1 if options.quick else 2, options.threads, *arguments
            rounds = [
                [float(output_of(*command, LD_LIBRARY_PATH=str(x))) for x in (ours, tensorflow)]
                for _ in range(1 if options.quick else 3)
            ]
            own, peer = map(min, zip(*rounds))
            print(f"{name:24}{own:12.2f}{peer:12.2f}{own / peer:8.2f}{GOALS.get(name, ''):>8}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_models(Path(sys.argv[2]))
    else:
        main()
