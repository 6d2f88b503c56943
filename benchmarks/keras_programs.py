"""Time `model.predict` on tensorlet's back end, beside Keras on TensorFlow and JAX, and tl.load.

    PEER_PYTHON benchmarks/keras_files.py write FOLDER
    python benchmarks/keras_programs.py FOLDER [NAME ...] [--tensorflow PYTHON] [--jax PYTHON]

Each back end loads the same `.keras` file in a process of its own, and may use all the cores that
this one may. A run is the median of 2 s of calls on one sample, in the best of three processes.
A start is the best of their times from launch to a first result, after one more that warms caches.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from keras_processes import measured

NAMES = ("mobilenet_v2", "resnet50", "lstm")
ROUNDS = 3
SECONDS = 2
CALLS_IN_A_ROW = 10


def measure(archive: str, sample_file: str) -> None:
    """Runs in the back end's own process."""
    import keras
    import numpy as np

    model, sample = keras.models.load_model(archive, compile=False), np.load(sample_file)
    first = model.predict(sample, verbose=0)
    report = {"ready": time.time(), "result": first.tolist()}
    calls = {"predict": lambda: model.predict(sample, verbose=0)}
    if keras.backend.backend() == "tensorlet":
        import tensorlet as tl

        loaded = tl.load(archive)
        feeds = dict.fromkeys(loaded.inputs, sample)
        loaded.run(feeds)
        calls["tl.load"] = lambda: loaded.run(feeds)
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline = time.perf_counter() + SECONDS * len(calls)
    while time.perf_counter() < deadline:
        for name, call in calls.items():
            for _ in range(CALLS_IN_A_ROW):
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    print(json.dumps(report | {name: statistics.median(taken) for name, taken in times.items()}))


def launch(backend: str, python: str, folder: Path, name: str) -> dict:
    files = [folder.resolve() / f"{name}{suffix}" for suffix in (".keras", ".input.npy")]
    launched = time.time()
    report = measured(backend, python, "keras_programs", name, *files)
    return report | {"start": report["ready"] - launched}


def compare(pythons: dict[str, str], folder: Path, name: str) -> None:
    import numpy as np

    rounds = [
        {backend: launch(backend, python, folder, name) for backend, python in pythons.items()}
        for _ in range(ROUNDS + 1)
    ][1:]

    def best(backend: str, figure: str) -> float:
        return min(reports[backend][figure] for reports in rounds)

    ours, loaded = best("tensorlet", "predict"), best("tensorlet", "tl.load")
    print(f"{name}\n  tl.load     run {loaded * 1e3:7.2f} ms")
    for backend in pythons:
        expected = np.array(rounds[0][backend]["result"])
        tolerance = 1e-3 * np.abs(expected).max()
        np.testing.assert_allclose(rounds[0]["tensorlet"]["result"], expected, atol=tolerance)
        run, start = best(backend, "predict"), best(backend, "start")
        line = f"  {backend:11} run {run * 1e3:7.2f} ms   start {start:5.2f} s"
        if backend != "tensorlet":
            line += (
                f"   ours is {ours / run:.2f} and {best('tensorlet', 'start') / start:.2f} of it"
            )
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--tensorflow", metavar="PYTHON", help="one with Keras and TensorFlow")
    parser.add_argument("--jax", metavar="PYTHON", help="one with Keras and JAX")
    args = parser.parse_intermixed_args()
    given = {"tensorlet": sys.executable, "tensorflow": args.tensorflow, "jax": args.jax}
    pythons = {backend: str(Path(path).absolute()) for backend, path in given.items() if path}
    for name in args.names:
        compare(pythons, args.folder, name)


if __name__ == "__main__":
    main()
