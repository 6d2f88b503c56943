"""Time the first result with an empty code cache, and a batch of ten against a batch of one.

    python benchmarks/cold_and_batch.py FOLDER

FOLDER is the one given to setup_peers.sh. One thread.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import race


def cold_start_seconds(path: Path) -> float:
    script = f"import race, numpy; race.tensorlet(race.Path({str(path)!r}), 1)"
    script += f"(numpy.load({f'{path}.input.npy'!r}))"
    with tempfile.TemporaryDirectory() as empty:
        start, settings = time.perf_counter(), os.environ | {"TENSORLET_CACHE_DIR": empty}
        subprocess.run(
            [sys.executable, "-c", script], cwd=Path(__file__).parent, env=settings, check=True
        )
        return time.perf_counter() - start


def batch_ratio(path: Path) -> float:
    """The time of a batch of ten, in batches of one; the two take turns."""
    run, x = race.tensorlet(path, 1), np.load(f"{path}.input.npy")
    timers = [timeit.Timer(lambda batch=batch: run(batch)) for batch in (x, x.repeat(10, axis=0))]
    for timer in timers:
        timer.timeit(1)
    count = max(int(0.02 / timers[0].timeit(1)), 1)
    rounds = [(timers[0].timeit(10 * count) / 10, timers[1].timeit(count)) for _ in range(11)]
    return statistics.median(ten / one for one, ten in rounds)


def main(folder: Path) -> None:
    for sample in sorted((folder / "models").resolve().glob("*.input.npy")):
        path = sample.with_name(sample.name.removesuffix(".input.npy"))
        seconds, ratio = cold_start_seconds(path), batch_ratio(path)
        print(f"{path.name:26} cold start {seconds:5.2f} s   batch of ten {ratio:5.2f} times one")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
