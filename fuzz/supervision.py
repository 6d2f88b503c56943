"""Runs a fuzzer in a child process, so that crashes, hangs and greed are caught and counted."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from fuzz.targets import TARGETS

CPU_SECONDS = 15
"""A case that takes longer counts as a hang. CPU time does not depend on the machine's load."""
IDLE_SECONDS = 60
"""So does one that sleeps for this long."""
MOST_RESIDENT_KIB = 1 << 20
"""A case that takes more has got past `max_memory`."""
ADDRESS_SPACE = 3 << 30


@dataclass
class Tally:
    first: int
    cases: int = 0
    faults: int = 0
    seconds: float = 0
    cpu_seconds: float = 0


def limit_memory():
    """For this process and its children, so that a greedy case cannot starve the machine."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if not 0 <= soft < ADDRESS_SPACE:
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, hard))


def take_turn(name, tally, seconds):
    """Runs the next cases until the time is up or the child dies."""
    context = multiprocessing.get_context("fork")
    seed, faults = (context.Value("q", n, lock=False) for n in (tally.first + tally.cases, 0))
    start, cpu_start = time.monotonic(), _children_cpu_seconds()
    child = context.Process(target=_work, args=(name, seed, faults, start + seconds), daemon=True)
    child.start()
    _wait_while_busy(child)
    if child.exitcode:
        print(f"{name} --case {seed.value}: the process ended with {child.exitcode}", flush=True)
        faults.value += 1
        seed.value += 1
    tally.cases = seed.value - tally.first
    tally.faults += faults.value
    tally.seconds += time.monotonic() - start
    tally.cpu_seconds += _children_cpu_seconds() - cpu_start


def _work(name, seed, faults, deadline):
    """`seed` tells the parent which case was running."""
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    seen = set()
    while time.monotonic() < deadline:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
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


def _wait_while_busy(child):
    earlier = None
    child.join(IDLE_SECONDS)
    while child.is_alive():
        state, *fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
        ticks = fields[10:12]
        if state == "S" and ticks == earlier:
            os.kill(child.pid, signal.SIGPROF)
        earlier = ticks
        child.join(IDLE_SECONDS)


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
