"""Runs the fuzzers for a while. Each case follows from its seed, so it can be run again.

python -m fuzz --seconds 3600        all of them, from a random seed
python -m fuzz graphs --case 1234    one case, in this process, with its traceback
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from fuzz.targets import TARGETS

CPU_SECONDS, WALL_SECONDS = 15, 300
"""A case that takes longer counts as a hang. CPU time does not depend on the machine's load."""
MOST_RESIDENT_KIB = 1 << 20
"""A case that takes more has got past `max_memory`."""
ADDRESS_SPACE = 2 << 30


def work(name, seed, faults, deadline):
    """Runs cases until the deadline. `seed` tells the parent which one was running."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    seen = set()
    while time.monotonic() < deadline:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        faulthandler.dump_traceback_later(WALL_SECONDS, exit=True)
        try:
            TARGETS[name](seed.value)
        except Exception as error:
            faults.value += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            if place not in seen or isinstance(error, AssertionError):
                seen.add(place)
                message = " ".join(str(error).split())[:240]
                print(f"{name} --case {seed.value}: {place}: {message}", flush=True)
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > MOST_RESIDENT_KIB:
            sys.exit("the case took too much memory")
        seed.value += 1


def supervise(name, first_seed, seconds):
    """Runs one fuzzer in a child, starts it again after a crash, and counts the faults."""
    context = multiprocessing.get_context("fork")
    seed, faults = (context.Value("q", value, lock=False) for value in (first_seed, 0))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        child = context.Process(target=work, args=(name, seed, faults, deadline))
        child.start()
        child.join()
        if child.exitcode:
            print(
                f"{name} --case {seed.value}: the process ended with {child.exitcode}", flush=True
            )
            faults.value += 1
            seed.value += 1
    print(f"{name}: cases {first_seed} to {seed.value - 1}, {faults.value} faults", flush=True)
    return faults.value


def main():
    parser = argparse.ArgumentParser(
        "python -m fuzz", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="for all of them together")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first case")
    parser.add_argument("--case", type=int, help="run only this case")
    options = parser.parse_args()
    names = options.names or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no fuzzer {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # What a crashed child leaves behind goes with it.
        os.environ.setdefault("TENSORLET_CACHE_DIR", str(Path(scratch, "code")))
        if options.case is not None:
            faulthandler.enable()
            for name in names:
                TARGETS[name](options.case)
            return 0
        share = options.seconds / len(names)
        return int(sum(supervise(name, options.seed, share) for name in names) > 0)


if __name__ == "__main__":
    sys.exit(main())
