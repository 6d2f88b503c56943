"""Scores a million rows with `tensorlet batch`, in one process and on a local Ray cluster.

    python benchmarks/batch.py [--rows 1000000] [--ray]

The model is a 16-64-64-1 network, and the input one Parquet file. Runs on a quarter of the rows and
on four times as many show whether memory grows with the input. With --ray the job runs again on two
nodes of one core each, and then once more while a worker is killed. Every result is checked against
NumPy's. It prints the table of docs/batch.md.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensorlet as tl
from tensorlet.batch.cluster import private_environment
from tensorlet.batch.columns import from_numpy

WIDTHS = (16, 64, 64, 1)
GROUP_ROWS = 100_000
STORE_BYTES = 100 << 20
# A child that is started directly would be charged with this process's peak.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def write_model(path: Path) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    layers = [random.normal(0, a**-0.5, (a, b)).astype(np.float32) for a, b in pairwise(WIDTHS)]
    graph = tl.Graph()
    value = graph.placeholder(tl.float32, [None, WIDTHS[0]], name="x")
    for weights in layers:
        value = tl.tanh(tl.matmul(value, weights))
    graph.add_operation("Identity", [value], name="y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    tl.load(path).run({"x": np.zeros([1024, WIDTHS[0]], np.float32)})  # Fills the code cache.
    return layers


def write_rows(path: Path, rows: int, layers: list[np.ndarray]) -> np.ndarray:
    """Returns the right results."""
    x = np.random.default_rng(1).standard_normal((rows, WIDTHS[0]), np.float32)
    table = pa.table({"id": np.arange(rows), "x": from_numpy("x", x)})
    pq.write_table(table, path, row_group_size=GROUP_ROWS)
    for weights in layers:
        x = np.tanh(x @ weights)
    return x[:, 0]


def score(
    title: str,
    source: Path,
    expected: np.ndarray,
    *options: str,
    meanwhile: Callable[[Path], None] | None = None,
) -> None:
    output = Path(tempfile.mkdtemp(dir=source.parent))
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "tensorlet", "batch"]
    command += [str(source.with_name("model.pb")), str(source), str(output), "-o", "y", *options]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        if meanwhile:
            meanwhile(output)
        peak = int(job.communicate()[0]) * RSS_UNIT
    seconds = time.perf_counter() - start
    table = pq.read_table(output, columns=["id", "y"])
    assert np.array_equal(table["id"], np.arange(len(expected))), "rows are lost or doubled"
    error = np.abs(table["y"].to_numpy() - expected).max()
    print(
        f"| {title} | {len(expected):,} | {seconds:.1f} s | {peak / 1e6:.0f} MB | {error:.1e} |",
        flush=True,
    )
    assert error < 1e-5


def kill_a_worker(output: Path) -> None:
    import psutil  # Ray brings it.

    deadline = time.monotonic() + 600
    while len(list(output.glob("part-*"))) < 3:
        assert time.monotonic() < deadline, "the job makes no progress"
        time.sleep(0.02)
    ours = psutil.Process().children(recursive=True)
    worker = next(x for x in ours if x.is_running() and "_Worker" in " ".join(x.cmdline()))
    worker.kill()
    assert not (output / "_SUCCESS").exists(), "the job ended first; give it more rows"


def on_ray(source: Path, expected: np.ndarray) -> None:
    with private_environment():
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(
                    num_cpus=1, object_store_memory=STORE_BYTES, include_dashboard=False
                )
            options = "--ray", cluster.address
            score(f"Ray {ray.__version__}, two local nodes of one core", source, expected, *options)
            title = "The same, with a worker killed after three parts"
            score(title, source, expected, *options, meanwhile=kill_a_worker)
        finally:
            cluster.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--ray", action="store_true")
    options = parser.parse_args()
    print("| Run | Rows | Time | Peak memory of the command | Largest difference |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        layers = write_model(Path(folder, "model.pb"))
        inputs = {}
        for rows in options.rows // 4, options.rows, options.rows * 4:
            source = Path(folder, f"{rows}.parquet")
            inputs[rows] = source, write_rows(source, rows, layers)
            score("One process", *inputs[rows])
        if options.ray:
            on_ray(*inputs[options.rows])


if __name__ == "__main__":
    main()
