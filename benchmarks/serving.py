"""A bounded load test of `tensorlet serve` on loopback, with a version swap in the middle.

    python benchmarks/serving.py [--connections 64] [--seconds 60] [--batch no|yes] [digits|dense]

Each connection sends one row as JSON, waits for the reply, and sends the next. Every reply is
checked against the two versions' own results. The client shares the machine. By default both
models are served, without and with --batch. It prints the table of docs/serving.md.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

import tensorlet as tl

DIGITS = Path(__file__).parents[1] / "examples/digits"
HOST = "127.0.0.1"
WIDTHS = (32, 2048, 2048, 2048, 10)


def write_digits(place: Path, scale: float) -> np.ndarray:
    """A small network, for which reading a request is much of the work. Returns a row for it."""
    model = tl.load(DIGITS / "saved_model")
    for variable in model.variables.values():
        variable.assign(variable * scale)
    model.save(place)
    return np.load(DIGITS / "samples.npz")["images"][:1].astype(np.float32) / 255


def write_dense(place: Path, scale: float) -> np.ndarray:
    """34 MB of weights, all of which a run reads, however few its rows."""
    random, graph = np.random.default_rng(0), tl.Graph()
    value = graph.placeholder(tl.float32, [None, WIDTHS[0]], name="x")
    for rows, columns in pairwise(WIDTHS):
        weights = random.normal(0, scale * rows**-0.5, (rows, columns)).astype(np.float32)
        value = tl.tanh(tl.matmul(value, weights))
    place.mkdir()
    (place / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return random.standard_normal((1, WIDTHS[0]), np.float32)


MODELS = {"digits": write_digits, "dense": write_dense}


def write_versions(folder: Path, name: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Writes `served/1` and `staged`, and returns a row and what each makes of it."""
    (folder / "served").mkdir()
    expected = {}
    for version, place, scale in ("old", folder / "served/1", 1), ("new", folder / "staged", 0.5):
        row = MODELS[name](place, scale)
        model = tl.load(next(place.glob("model.pb"), place))
        (expected[version],) = model.run(dict.fromkeys(model.inputs, row)).values()
    return row, expected


class Load:
    def __init__(self, port: int, row: np.ndarray, expected: dict[str, np.ndarray]) -> None:
        body = json.dumps({"instances": row.astype(float).round(7).tolist()})
        head = f"POST /v1/models/model:predict HTTP/1.1\r\nHost: {HOST}\r\n"
        self._request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        self._port = port
        self._expected = expected
        self._replies: Counter[bytes] = Counter()
        self.latencies: list[float] = []

    async def keep_asking(self, end: float) -> None:
        """A broken connection ends the test with its exception."""
        reader, writer = await asyncio.open_connection(HOST, self._port)
        while (start := time.perf_counter()) < end:
            writer.write(self._request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length: ")[2].split()[0])
            self._replies[await reader.readexactly(length)] += 1
            self.latencies.append(time.perf_counter() - start)
        writer.close()

    def outcomes(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for reply, count in self._replies.items():
            given = json.loads(reply).get("predictions", np.nan)
            fits = (name for name, x in self._expected.items() if np.allclose(given, x, atol=1e-5))
            counts[next(fits, "failed")] += count
        return counts


async def drive(load: Load, folder: Path, connections: int, seconds: float) -> None:
    async def swap() -> None:
        await asyncio.sleep(seconds / 2)
        (folder / "staged").rename(folder / "served/2")

    end = time.perf_counter() + seconds
    asking = (load.keep_asking(end) for _ in range(connections))
    await asyncio.wait_for(asyncio.gather(swap(), *asking), seconds + 60)


def port_of(server: subprocess.Popen[str]) -> int:
    for line in server.stderr or ():
        if found := re.search(r"REST on .*:(\d+)", line):
            return int(found[1])
    sys.exit("the server did not start")


def measure(name: str, batches: bool, connections: int, seconds: float) -> bool:
    """Prints a row of the table. False if a request failed, or the swap or the stop."""
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        row, expected = write_versions(folder, name)
        command = [sys.executable, "-m", "tensorlet", "serve", str(folder / "served")]
        command += ["--name", "model", "--port", "0", *["--batch"] * batches]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                load = Load(port_of(server), row, expected)
                start = time.perf_counter()
                asyncio.run(drive(load, folder, connections, seconds))
                elapsed = time.perf_counter() - start
            finally:
                server.terminate()
                server.communicate()
    outcomes, count = load.outcomes(), len(load.latencies)
    median, tail = np.percentile(load.latencies, [50, 99]) * 1000
    print(
        f"| {name} | {'yes' if batches else 'no'} | {count:,} | {outcomes['failed']:,}"
        f" | {count / elapsed:,.0f} | {median:.0f} ms | {tail:.0f} ms |",
        flush=True,
    )
    return bool(outcomes["new"]) and not (outcomes["failed"] or server.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--batch", nargs="?", choices=["no", "yes"], const="yes")
    options = parser.parse_args()
    print("| Model | `--batch` | Requests | Failed | Per second | Median | 99th percentile |")
    print("|---|---|---|---|---|---|---|")
    passed = [
        measure(name, batches == "yes", options.connections, options.seconds)
        for name in options.models
        for batches in ([options.batch] if options.batch else ["no", "yes"])
    ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
