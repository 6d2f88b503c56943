"""Times building and running graphs, beside TensorFlow, and checks that both scale.

    python benchmarks/graphs.py [--peer PYTHON] [--quick]

PYTHON is an interpreter that has TensorFlow; without it, only tensorlet is measured. Every
measurement runs in a fresh process, and each time is the lowest of several rounds.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

ROUNDS = 5
NODES = 2000
GOALS = {"import": 0.1, "add a node": 0.5, "run a one-op graph": 0.25}
"""The most that tensorlet may take, as a share of TensorFlow's time."""


def seconds_per_call(function: Callable[[], Any], calls: int) -> float:
    function()
    return min(timeit.repeat(function, number=calls, repeat=ROUNDS)) / calls


def overheads(library: str) -> dict[str, float]:
    start = time.perf_counter()
    if library == "tensorflow":
        import tensorflow.compat.v1 as module
    else:
        import tensorlet as module
    # Both libraries put off some of their loading, so the import ends with a first node.
    with module.Graph().as_default() as graph:
        x = module.raw_ops.Placeholder(dtype=module.float32, shape=[])
    import_seconds = time.perf_counter() - start

    def build() -> None:
        with module.Graph().as_default():
            y = module.raw_ops.Placeholder(dtype=module.float32, shape=[2, 2])
            for _ in range(NODES):
                y = module.raw_ops.AddV2(x=y, y=y)

    with graph.as_default():
        negated = module.raw_ops.Neg(x=x)
    session = module.Session(graph=graph)
    return {
        "import": import_seconds,
        "add a node": seconds_per_call(build, 1) / NODES,
        "run a one-op graph": seconds_per_call(lambda: session.run(negated, {x: 1.0}), 2000),
    }


def chain(length: int) -> dict[str, float]:
    """Seconds to build, to differentiate, and to plan and run a chain of `length` nodes."""
    import tensorlet as tl

    def stages(count: int) -> dict[str, float]:
        marks = [time.perf_counter()]
        y = x = tl.Graph().placeholder(tl.float32, [4])
        for _ in range(count):
            y = tl.raw_ops.Tanh(x=y)
        marks.append(time.perf_counter())
        (gradient,) = tl.gradients([y], [x])
        marks.append(time.perf_counter())
        tl.Session(x.graph).run([y, gradient], {x: [0.1, 0.2, 0.3, 0.4]})
        marks.append(time.perf_counter())
        names = ("build", "differentiate", "run")
        return {name: end - start for name, start, end in zip(names, marks, marks[1:])}

    stages(10)
    return stages(length)


def memory(rounds: int) -> list[float]:
    """The peak memory in MB after each fifth of `rounds` new graphs, sessions and runs."""
    import resource

    import tensorlet as tl

    unit = 1 if sys.platform == "darwin" else 1024
    peaks = []
    for _ in range(5):
        for number in range(rounds // 5):
            x = tl.Graph().placeholder(tl.float32, [2])
            with tl.Session(x.graph) as session:
                session.run(x * x + number, {x: [1, 2]})
        gc.collect()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
    return peaks


JOBS: dict[str, Callable[[Any], Any]] = {"overheads": overheads, "chain": chain, "memory": memory}


def in_new_process(python: str, job: str, argument: Any) -> Any:
    command = [python, __file__, "--job", json.dumps([job, argument])]
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    if finished.returncode:
        sys.exit(f"{job}({argument}) failed:\n{finished.stderr}")
    return json.loads(finished.stdout.splitlines()[-1])


def lowest(python: str, job: str, argument: Any, rounds: int) -> dict[str, float]:
    results = [in_new_process(python, job, argument) for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in results[0]}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds >= 1e-2 else f"{seconds * 1e6:.1f} us"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has TensorFlow")
    parser.add_argument(
        "--quick", action="store_true", help="one round, and a tenth of the sessions"
    )
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        job, argument = json.loads(options.job)
        print(json.dumps(JOBS[job](argument)))
        return

    rounds = 1 if options.quick else 3
    ours = lowest(sys.executable, "overheads", "tensorlet", rounds)
    theirs = lowest(options.peer, "overheads", "tensorflow", rounds) if options.peer else {}
    for name, seconds in ours.items():
        line = f"{name:20} {duration(seconds):>10}"
        if theirs:
            share = seconds / theirs[name]
            line += f"   TensorFlow {duration(theirs[name]):>10}   {share:.3f} (goal {GOALS[name]})"
        print(line)

    short, long = (lowest(sys.executable, "chain", length, rounds) for length in (2000, 20_000))
    print("\nchain of              2,000     20,000 nodes")
    for name in short:
        growth = long[name] / short[name]
        print(f"{name:16} {duration(short[name]):>10} {duration(long[name]):>10}   x{growth:.1f}")

    sessions = 1000 if options.quick else 10_000
    peaks = ", ".join(f"{peak:.1f}" for peak in in_new_process(sys.executable, "memory", sessions))
    print(f"\npeak memory over {sessions:,} new graphs and sessions: {peaks} MB")


if __name__ == "__main__":
    main()
