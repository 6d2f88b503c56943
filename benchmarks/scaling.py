"""Shows how time and memory grow with the input, and that repeated use leaves memory flat.

python benchmarks/scaling.py                  everything, at full size
python benchmarks/scaling.py --scale 0.1      a quick look
python benchmarks/scaling.py nodes shapes     only these

It prints the tables of docs/safety.md. Each measurement has a process of its own, and an empty code
cache. Times are CPU time on one thread. Memory is read from /proc, so this needs Linux.
"""

import argparse
import gc
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tensorlet as tl
from tensorlet import raw_ops as raw

DIGITS = Path(__file__).parents[1] / "examples/digits"
WIDTH = 512
"""A layer of the checkpoint's network then has 1 MiB of weights."""


def write_nodes(folder, count):
    graph = tl.Graph()
    x = skipped = graph.placeholder(tl.float32, [None, 8], name="x")
    weights = graph.constant(np.eye(8, dtype=np.float32) / 2)
    for _ in range(count // 4):
        x, skipped = raw.Tanh(raw.Relu(x @ weights) + skipped), x
    (folder / "model").write_bytes(graph.as_graph_def().SerializeToString())
    np.save(folder / "x.npy", np.ones([1, 8], np.float32))


def write_checkpoint(folder, mebibytes):
    graph, arrays = tl.Graph(), {}
    weights = np.eye(WIDTH, dtype=np.float32)
    with graph.as_default():
        x = graph.placeholder(tl.float32, [None, WIDTH], name="x")
        for layer in range(mebibytes):
            arrays[f"w{layer}"] = weights
            variable = raw.VariableV2(shape=weights.shape, dtype=tl.float32, name=f"w{layer}")
            x = raw.Relu(raw.MatMul(x, variable))
    meta = tl.proto.MetaGraphDef(graph_def=graph.as_graph_def())
    (folder / "model.meta").write_bytes(meta.SerializeToString())
    tl.train.save_checkpoint(folder / "model", arrays)
    np.save(folder / "x.npy", np.ones([1, WIDTH], np.float32))


def write_examples(folder, count):
    graph = tl.Graph()
    x = graph.placeholder(tl.string, [None], name="x")
    features = {
        "size": tl.io.FixedLenFeature([8], tl.float32),
        "word": tl.io.FixedLenFeature([], tl.string),
    }
    parsed = tl.io.parse_example(x, features)
    buckets = raw.StringToHashBucketFast(parsed["word"], num_buckets=100)
    raw.Sigmoid(
        (parsed["size"] + raw.GatherV2(np.ones([100, 8], np.float32), buckets, 0))
        @ np.ones([8, 1], np.float32)
    )
    (folder / "model").write_bytes(graph.as_graph_def().SerializeToString())
    records = [tl.io.encode_example({"size": [n / 7] * 8, "word": f"word {n}"}) for n in range(500)]
    np.save(folder / "x.npy", np.resize(np.array(records, object), count))


GROWTH = {
    "nodes": (write_nodes, 200_000, "{:,} nodes"),
    "checkpoint": (write_checkpoint, 1024, "A checkpoint of {:,} MiB"),
    "examples": (write_examples, 100_000, "{:,} examples"),
}
"""What writes the model and its input, the full size, and the row's title."""


def load_and_run(folder):
    x = np.load(folder / "x.npy", allow_pickle=True)
    digits(1)  # Imports and LLVM's start do not count.
    before, start = mebibytes("VmRSS"), time.process_time()
    model = tl.load(folder / "model", threads=1)
    loaded = time.process_time()
    model.run({"x": x})
    ran = time.process_time()
    model.run({"x": x})
    return loaded - start, ran - loaded, time.process_time() - ran, mebibytes("VmHWM") - before


def digits(batch, model=None):
    model = model or tl.load(DIGITS / "digits.tflite")
    ((name, spec),) = model.inputs.items()
    model.run({name: np.ones([batch, *spec.shape[1:]], np.float32)})


def repeat_loads():
    names = ("digits.tflite", "digits.pb", "saved_model", "digits.keras")
    return lambda n: digits(1, tl.load(DIGITS / names[n % len(names)]))


def repeat_runs():
    model = tl.load(DIGITS / "saved_model")
    return lambda _: digits(1, model)


def repeat_shapes():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [1, None, None, 4])
    y = raw.Conv2D(x, np.ones([3, 3, 4, 16], np.float32), strides=[1] * 4, padding="SAME")
    y = raw.Softmax(raw.Relu(y) @ np.eye(16, dtype=np.float32))
    session = tl.Session(graph, engine="compiled")
    return lambda n: session.run(y, {x: np.ones([1, 1 + n * 37 % 100, 1 + n * 37 % 101, 4], "f")})


def repeat_kernels():
    """The constant is part of the code, so each model has a kernel of its own."""

    def step(n):
        graph = tl.Graph()
        x = graph.placeholder(tl.float32, [16])
        y = raw.LeakyRelu(x, alpha=n / 1024)
        tl.Session(graph, engine="compiled").run(y, {x: np.ones(16, np.float32)})

    return step


REPEATS = {
    "loads": (repeat_loads, "{:,} loads, in four formats"),
    "runs": (repeat_runs, "{:,} runs"),
    "shapes": (repeat_shapes, "{:,} new shapes"),
    "kernels": (repeat_kernels, "{:,} new kernels"),
}


def repeat(name, count):
    """The resident memory after each fifth of the repeats."""
    step, sizes = REPEATS[name][0](), []
    for part in np.array_split(np.arange(count), 5):
        for number in part.tolist():
            step(number)
        gc.collect()
        sizes.append(mebibytes("VmRSS"))
    return sizes


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENSORLET_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def report_growth(name, options):
    scale = options.scale
    write, full_size, title = GROWTH[name]
    for size in (round(full_size * scale / 10), round(full_size * scale)):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), size)
            tries = [in_new_process(load_and_run, Path(folder)) for _ in range(options.tries)]
        load, first, second, memory = np.min(tries, axis=0)
        times = f"{load:.2f}", f"{first:.2f}", f"{second:.4f}"
        print_row(title.format(size), *times, f"{memory:,.0f} MiB")


def report_repeats(name, options):
    count = round(10_000 * options.scale)
    sizes = in_new_process(repeat, name, count)
    print_row(REPEATS[name][1].format(count), *(f"{size:.1f}" for size in sizes))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*GROWTH, *REPEATS])}")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    parser.add_argument("--tries", type=int, default=3, help="growth is the best of so many")
    options = parser.parse_args()
    if unknown := set(options.names) - {*GROWTH, *REPEATS}:
        parser.error(f"there is no measurement {unknown.pop()!r}")
    for kinds, report, titles in (
        (GROWTH, report_growth, ("Model", "Load", "First run", "Next run", "Memory")),
        (REPEATS, report_repeats, ("MiB after", "20%", "40%", "60%", "80%", "All")),
    ):
        if names := [name for name in options.names or kinds if name in kinds]:
            print_head(*titles)
        for name in names:
            report(name, options)


if __name__ == "__main__":
    main()
