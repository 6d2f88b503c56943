"""Runs the fuzzers for a while. Each case follows from its seed, so it can be run again.

python -m fuzz --seconds 3600                   all of them, from a random seed
python -m fuzz --seconds 600 --state run.json   go on where the last run with this file stopped
python -m fuzz graphs --case 1234               one case, in this process, with its traceback
"""

import argparse
import faulthandler
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from fuzz.supervision import Tally, limit_memory, take_turn
from fuzz.targets import SHARES, TARGETS

TURN_SECONDS = 15
"""The fuzzers take turns, so that a run that is cut short has tried them all."""


def run(tallies, names, seconds, state):
    shares = {name: SHARES.get(name, 1) for name in names}
    turn = min(TURN_SECONDS, seconds / sum(shares.values()))
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        name = min(names, key=lambda name: tallies[name].seconds / shares[name])
        take_turn(name, tallies[name], min(turn * shares[name], left))
        if state is not None:
            state.write_text(json.dumps({name: asdict(tally) for name, tally in tallies.items()}))


def report(tallies):
    print("| Fuzzer | First case | Cases | CPU seconds | Faults |\n|---|---|---|---|---|")
    for name, tally in tallies.items():
        figures = f"{tally.cases:,} | {tally.cpu_seconds:.0f} | {tally.faults}"
        print(f"| `{name}` | {tally.first} | {figures} |")


def main():
    parser = argparse.ArgumentParser(
        "python -m fuzz", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="for all of them together")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first case")
    parser.add_argument("--state", type=Path, help="a file that keeps the counts between runs")
    parser.add_argument("--case", type=int, help="run only this case")
    options = parser.parse_args()
    names = options.names or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no fuzzer {unknown.pop()!r}")
    tallies = {name: Tally(options.seed) for name in names}
    if options.state is not None and options.state.exists():
        stored = json.loads(options.state.read_text())
        tallies |= {name: Tally(**fields) for name, fields in stored.items()}
    limit_memory()
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # What a crashed child leaves behind goes with it.
        os.environ.setdefault("TENSORLET_CACHE_DIR", str(Path(scratch, "code")))
        if options.case is not None:
            faulthandler.enable()
            for name in names:
                TARGETS[name](options.case)
            return 0
        try:
            run(tallies, names, options.seconds, options.state)
        finally:
            report(tallies)
    return int(any(tally.faults for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
