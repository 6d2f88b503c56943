"""A bounded load test of `tensorlet serve` on loopback, with a version swap in the middle.

    python benchmarks/serving.py [--connections 64] [--seconds 60] [--batch]

Each connection sends one picture of a digit as JSON, waits for the reply, and sends the next.
Every reply is checked against the two versions' own results. The client shares the machine.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import tensorlet as tl

DIGITS = Path(__file__).parents[1] / "examples/digits"
HOST = "127.0.0.1"


def write_versions(folder: Path, picture: np.ndarray) -> dict[str, np.ndarray]:
    """Writes `served/1` and `staged`, and returns what each makes of the picture."""
    model = tl.load(DIGITS / "saved_model")
    (folder / "served").mkdir()
    expected = {}
    for version, place in ("old", "served/1"), ("new", "staged"):
        model.save(folder / place)
        expected[version] = model.run({"image": picture})["probabilities"]
        for variable in model.variables.values():
            variable.assign(variable * 0.5)
    return expected


class Load:
    def __init__(self, port: int, picture: np.ndarray, expected: dict[str, np.ndarray]) -> None:
        body = json.dumps({"instances": picture.astype(float).round(7).tolist()})
        head = f"POST /v1/models/digits:predict HTTP/1.1\r\nHost: {HOST}\r\n"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--batch", action="store_true")
    options = parser.parse_args()
    picture = np.load(DIGITS / "samples.npz")["images"][:1].astype(np.float32) / 255
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_versions(folder, picture)
        command = [sys.executable, "-m", "tensorlet", "serve", str(folder / "served")]
        command += ["--name", "digits", "--port", "0", *["--batch"] * options.batch]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                load = Load(port_of(server), picture, expected)
                start = time.perf_counter()
                asyncio.run(drive(load, folder, options.connections, options.seconds))
                elapsed = time.perf_counter() - start
            finally:
                server.terminate()
                server.communicate()
    outcomes = load.outcomes()
    median, tail = np.percentile(load.latencies, [50, 99]) * 1000
    print(f"{len(load.latencies) / elapsed:,.0f} requests/s on {os.cpu_count()} cores")
    print(f"median {median:.1f} ms, 99th percentile {tail:.1f} ms")
    spent = os.times().children_user + os.times().children_system
    print(
        f"{spent / len(load.latencies) * 1000:.2f} ms of the server's CPU each, with its start-up"
    )
    print(", ".join(f"{outcomes[name]:,} {name}" for name in ("old", "new", "failed")))
    sys.exit(bool(outcomes["failed"] or not outcomes["new"] or server.returncode))


if __name__ == "__main__":
    main()
