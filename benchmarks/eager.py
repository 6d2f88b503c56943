"""Times eager ops, a step under a tape and a traced training step, beside TensorFlow.

    python benchmarks/eager.py [--peer PYTHON] [--threads N] [--quick]

PYTHON is an interpreter that has TensorFlow; without it, only tensorlet is measured. Each library
runs the same code in a process of its own, and each time is the lowest of several rounds.
"""

import argparse
import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
BATCH = 32
GOALS = {"add 2x2": 0.5, "tape step": 0.5, "training step": 1.5}
"""The most that tensorlet may take, as a share of TensorFlow's time."""


def add(lib: Any) -> Callable[[], Any]:
    x = lib.constant([[1.0, 2.0], [3.0, 4.0]])
    return lambda: x + x


def tape_step(lib: Any) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    x = lib.constant(rng.normal(size=(32, 64)).astype(np.float32))
    weights = lib.Variable(rng.normal(size=(64, 64)).astype(np.float32))

    def step() -> Any:
        with lib.GradientTape() as tape:
            loss = lib.reduce_mean(lib.square(lib.nn.relu(lib.matmul(x, weights))))
        return tape.gradient(loss, weights)

    return step


def training_step(lib: Any, model: Any, variables: list[Any], optimizer: Any) -> Callable[[], Any]:
    samples = np.load(DIGITS / "samples.npz")
    images = lib.constant(samples["images"][:BATCH].astype(np.float32) / 255)
    labels = lib.constant(np.eye(10, dtype=np.float32)[samples["labels"][:BATCH]])

    @lib.function
    def step(images: Any, labels: Any) -> Any:
        with lib.GradientTape() as tape:
            probabilities = model(image=images)["probabilities"]
            loss = -lib.reduce_mean(labels * lib.math.log(probabilities + 1e-9))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        return loss

    return lambda: step(images, labels).numpy()


def measure(library: str, threads: int, rounds: int) -> dict[str, float]:
    if library == "tensorflow":
        import tensorflow as lib

        lib.config.threading.set_intra_op_parallelism_threads(threads)
        lib.config.threading.set_inter_op_parallelism_threads(threads)
        loaded = lib.saved_model.load(str(DIGITS / "saved_model"))
        model = loaded.signatures["serving_default"]
        variables, optimizer = list(model.trainable_variables), lib.keras.optimizers.Adam()
    else:
        import tensorlet as lib

        model = lib.load(DIGITS / "saved_model", threads=threads)
        variables, optimizer = list(model.variables.values()), lib.optimizers.Adam()
    jobs = {
        "add 2x2": (add(lib), 5000),
        "tape step": (tape_step(lib), 300),
        "training step": (training_step(lib, model, variables, optimizer), 30),
    }
    seconds = {}
    for name, (job, calls) in jobs.items():
        timeit.timeit(job, number=calls // 3)
        seconds[name] = min(timeit.repeat(job, number=calls, repeat=rounds)) / calls
    return seconds


def in_new_process(python: str, library: str, threads: int, rounds: int) -> dict[str, float]:
    command = [python, __file__, "--job", json.dumps([library, threads, rounds])]
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": str(threads)}
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    if finished.returncode:
        sys.exit(f"{library} failed:\n{finished.stderr}")
    return json.loads(finished.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has TensorFlow")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="1 by default")
    parser.add_argument("--quick", action="store_true", help="three rounds in place of ten")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        library, threads, rounds = json.loads(options.job)
        if hasattr(os, "sched_setaffinity"):
            # A trace uses the cores that its process may use.
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
        print(json.dumps(measure(library, threads, rounds)))
        return

    settings = options.threads, 3 if options.quick else 10
    ours = in_new_process(sys.executable, "tensorlet", *settings)
    theirs = in_new_process(options.peer, "tensorflow", *settings) if options.peer else {}
    for name, seconds in ours.items():
        line = f"{name:14} {seconds * 1e6:9.1f} us"
        if theirs:
            line += f"   TensorFlow {theirs[name] * 1e6:9.1f} us"
            line += f"   {seconds / theirs[name]:.2f} (goal {GOALS[name]})"
        print(line)


if __name__ == "__main__":
    main()
