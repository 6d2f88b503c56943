"""Time networks loaded from `.keras`: beside the same SavedModel, and from start beside Keras.

    PEER_PYTHON benchmarks/keras_files.py write FOLDER [NAME ...]
    python benchmarks/keras_files.py time FOLDER [NAME ...] [--peer PEER_PYTHON]

A run is the median of interleaved calls on one thread. A start is the best of three new processes,
from their launch to a first result, after one more that warms the cache.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

NAMES = ("mobilenet_v2", "resnet50", "lstm")
SECONDS = 3
START_OURS = """
import sys, numpy, tensorlet
model = tensorlet.load(sys.argv[1])
model.run(dict.fromkeys(model.inputs, numpy.load(sys.argv[2])))
"""
START_KERAS = """
import sys, numpy, keras
keras.models.load_model(sys.argv[1], compile=False)(numpy.load(sys.argv[2])).numpy()
"""


def write(folder: Path, name: str) -> None:
    import keras
    import make_models
    import networks

    keras.utils.set_random_seed(0)
    if name == "lstm":
        model, sample = networks.lstm()
    else:
        architecture = "ResNet50" if name == "resnet50" else "MobileNetV2"
        model, sample = networks.vision(getattr(keras.applications, architecture), 224)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / f"{name}.keras")
    make_models.write_saved_model(model, sample, folder / name)
    np.save(folder / f"{name}.input.npy", sample)


def run_times(paths: list[Path], sample: np.ndarray) -> list[float]:
    import tensorlet as tl

    models = [tl.load(path, threads=1) for path in paths]
    feeds = [dict.fromkeys(model.inputs, sample) for model in models]
    first, second = ([*model.run(inputs).values()] for model, inputs in zip(models, feeds))
    np.testing.assert_allclose(first, second, atol=1e-3 * np.abs(second).max())
    times: list[list[float]] = [[] for _ in models]
    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        for model, inputs, taken in zip(models, feeds, times):
            start = time.perf_counter()
            model.run(inputs)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def start_time(python: str, program: str, *arguments: Path) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        subprocess.run([python, "-c", program, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def report(folder: Path, name: str, peer: str | None) -> None:
    archive, sample = folder / f"{name}.keras", folder / f"{name}.input.npy"
    ours, saved = run_times([archive, folder / name], np.load(sample))
    print(f"{name}: run {ours * 1e3:.2f} ms, SavedModel {saved * 1e3:.2f} ms, {ours / saved:.2f}x")
    ours = start_time(sys.executable, START_OURS, archive, sample)
    line = f"{name}: start {ours:.2f} s"
    if peer:
        theirs = start_time(peer, START_KERAS, archive, sample)
        line += f", Keras {theirs:.2f} s, {ours / theirs:.2f}x"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["write", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--peer", help="a Python that has Keras")
    args = parser.parse_intermixed_args()
    for name in args.names:
        if args.action == "write":
            write(args.folder, name)
        else:
            report(args.folder, name, args.peer)


if __name__ == "__main__":
    main()
