"""Run the device tests on a GPU, then time the float benchmark models beside Keras on JAX.

    python gpu.py FOLDER [--device GPU:0] [--batches 1,64] [--skip-tests] [NAME ...]

FOLDER holds what make_models.py wrote, and Keras builds the same ones from networks.py. This
needs `tensorlet[cuda]`, pytest and hypothesis, but not TensorFlow. Both sides take and give
NumPy arrays, and multiply at full float32 precision. The error is against tensorlet on the CPU, as
a share of the largest output. The exit status is 1 if a test fails, a result is wrong, or a model
takes more than 1.1 times Keras's time.
"""

import argparse
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import tensorlet as tl
from tensorlet.runtime.profiling import time_calls

ROOT = Path(__file__).parents[1]
TESTS = ["tests/backends/xla", "tests/eager/test_placement.py"]
TESTS += ["tests/runtime/test_offloading.py", "tests/runtime/test_resident_variables.py"]
NAMES = ["mlp", "lstm", "encoder", "mobilenet_v2.tflite", "resnet50", "inception_v3.pb"]
AIM = 1.1
TOLERANCE = 1e-3
SECONDS = 2


def tests_pass(device):
    environment = {**os.environ, "TENSORLET_TEST_DEVICE": device}
    command = [sys.executable, "-m", "pytest", "-q", *TESTS]
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def milliseconds(call):
    call()  # The first call compiles.
    return 1e3 * statistics.median(time_calls(call, SECONDS))


def keras_milliseconds(name, inputs, device):
    os.environ["KERAS_BACKEND"] = "jax"
    import jax
    from networks import NETWORKS

    platform = "cpu" if "XLA_CPU" in device else "gpu"
    handle = jax.local_devices(backend=platform)[int(device.rpartition(":")[2])]
    # Building runs op by op, and each op would be compiled and tuned for the GPU.
    with jax.default_device(jax.devices("cpu")[0]):
        network, _ = NETWORKS[name.partition(".")[0]]()
    with jax.default_device(handle), jax.default_matmul_precision("highest"):
        for variable in network.variables:
            variable.assign(jax.device_put(variable.value, handle))
        return [milliseconds(partial(network.predict_on_batch, x)) for x in inputs]


def meets_aim(path, batches, device):
    model, on_cpu = tl.load(path, device=device), tl.load(path)
    ((key, spec),) = model.inputs.items()
    sample = np.load(f"{path}.input.npy")
    inputs = []
    for batch in batches:
        if spec.shape[0] in (None, batch):
            inputs.append(np.repeat(sample, batch, axis=0))
        else:
            print(f"{path.name:22}{batch:6}  the file takes only a batch of {spec.shape[0]}")
    (wanted,) = on_cpu.run({key: sample}).values()
    is_met = True
    for x, theirs in zip(inputs, keras_milliseconds(path.name, inputs, model.device)):
        ours = milliseconds(partial(model.run, {key: x}))
        (found,) = model.run({key: x}).values()
        error = np.abs(found - wanted).max() / np.abs(wanted).max()
        row = f"{path.name:22}{len(x):6}{ours:14.3f}{theirs:10.3f}{ours / theirs:7.2f}{error:9.0e}"
        print(row, flush=True)
        is_met &= ours <= AIM * theirs and error <= TOLERANCE
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--device", default="GPU:0")
    parser.add_argument("--batches", default="1,64")
    parser.add_argument("--skip-tests", action="store_true")
    args = parser.parse_intermixed_args()
    # The tests run in a process of their own, which needs its share of the GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        tl.constant(0).to(args.device)
    except tl.errors.Error as error:
        return str(error)
    if not (args.skip_tests or tests_pass(args.device)):
        return 1
    batches = [int(batch) for batch in args.batches.split(",")]
    print(f"{'model':22}{'batch':>6}{'tensorlet ms':>14}{'Keras ms':>10}{'ratio':>7}{'error':>9}")
    outcomes = [meets_aim(args.folder / name, batches, args.device) for name in args.names]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
