"""Times every op that runs beside TensorFlow, on one thread, eagerly and in a function.

    python benchmarks/ops.py --peer PYTHON [--dtype DTYPE] [--cells CELL ...] [NAME ...]

A NAME is an op, or a family of `op_calls.py`, which has a small and a large call of each op that
computes. The family `rest` holds the others. They run a small call that the fuzzers recorded, in a
session if it takes a handle. A cell is our CPU time over TensorFlow's; the two take turns. The
exit status is 1 if a cell is above 2 and `op_reasons.tsv` does not say why. A line there holds
patterns of cells, patterns of ops and a reason.
"""

import argparse
import fnmatch
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
SCALES = {"small": 1, "large": 8}
CELLS = [f"{mode}-{size}" for mode in ("eager", "function") for size in SCALES]
LIMIT = 2
ROUNDS = 3
WARM_CALLS = 40
ROUND_SECONDS = 0.004

Request = dict[str, Any]


def prepare(lib: Any, request: Request) -> Callable[[], Any]:
    """A function that runs the op once and reads its results."""
    if "graph" in request:
        return prepare_session(lib, request["graph"])
    arguments: list[Any] = []
    variables = []

    def source(value: Any) -> Callable[[Any], Any]:
        if isinstance(value, list) and value and isinstance(value[0], np.ndarray | dict):
            items = list(map(source, value))
            return lambda given: [item(given) for item in items]
        if isinstance(value, dict) and value["dtype"] == "resource":
            variables.append(variable := lib.Variable(value["array"]))
            return lambda _: variable.handle
        if isinstance(value, dict):
            arguments.append(lib.constant(value["array"], getattr(lib, value["dtype"])))
        elif isinstance(value, np.ndarray):
            arguments.append(lib.constant(value))
        else:
            return lambda _: value
        place = len(arguments) - 1
        return lambda given: given[place]

    sources = {name: source(value) for name, value in request["inputs"].items()}
    op, attrs = getattr(lib.raw_ops, request["op"]), request["attrs"]

    def apply(*given: Any) -> Any:
        found = op(**{name: get(given) for name, get in sources.items()}, **attrs)
        return None if variables and not hasattr(found, "dtype") else found

    def read(found: Any) -> Any:
        if isinstance(found, list | tuple):
            return list(map(read, found))
        is_plain = hasattr(found, "numpy") and found.dtype.name not in ("variant", "resource")
        return found.numpy() if is_plain else None

    run = lib.function(apply) if request["mode"] == "function" else apply
    if isinstance(read(run(*arguments)), np.ndarray):
        return lambda: run(*arguments).numpy()
    return lambda: read(run(*arguments))


def prepare_session(lib: Any, data: bytes) -> Callable[[], Any]:
    graph = lib.Graph()
    if lib.__name__ == "tensorflow":
        with graph.as_default():
            lib.import_graph_def(lib.compat.v1.GraphDef.FromString(data), name="")
        session, last = lib.compat.v1.Session(graph=graph), graph.get_operations()[-1]
        return lambda: session.run(last)
    graph.import_graph_def(data)
    session, last = lib.Session(graph), graph.operations[-1]
    return lambda: session.run([], targets=[last])


class Timer:
    """Holds one prepared call. `ask` takes a request, or None for another round."""

    def __init__(self, lib: Any) -> None:
        self.lib = lib

    def warm_up(self) -> None:
        """A loop is compiled only once it has been called a few times."""
        end = time.process_time() + ROUND_SECONDS
        for _ in range(WARM_CALLS):
            self.call()
            if time.process_time() > end:
                break

    def ask(self, request: Request | None) -> float | str:
        """The seconds that a quick call took, or why it failed."""
        try:
            if request is not None:
                self.call = prepare(self.lib, request)
                self.warm_up()
            times = []
            while sum(times) < ROUND_SECONDS:
                start = time.process_time()
                self.call()
                times.append(time.process_time() - start)
        except Exception as error:
            return f"{type(error).__name__}: {' '.join(str(error).split())[:150]}"
        return sorted(times)[len(times) // 10]  # The clock now and then loses a call's time.


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    timer = Timer(tf)
    while sys.stdin.buffer.peek(1):
        pickle.dump(timer.ask(pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


class Peer:
    def __init__(self, python: str) -> None:
        self.command = [python, __file__, "--serve"]
        self.process: Any = None

    def ask(self, request: Request | None) -> float | str:
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL, **pipes)
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            self.process = None
            return "it crashed"


def plain(value: Any, dtype: str | None = None) -> Any:
    """What either library can read, with float32 arrays in another `dtype`."""
    if isinstance(value, list | tuple):
        return [plain(item, dtype) for item in value]
    if isinstance(value, dict):
        return value | {"array": plain(value["array"], dtype)}
    if dtype and isinstance(value, np.ndarray | np.generic) and value.dtype == np.float32:
        is_whole = np.dtype(dtype).kind in "iu"
        return (np.abs(value) * 9 + 1 if is_whole else value).astype(dtype)
    if type(value).__name__ == "TensorShape":
        return None if value.rank is None else value.as_list()
    return value.name if type(value).__name__ == "DType" else value


def requests(name: str, cells: list[str], dtype: str | None) -> Iterator[tuple[str, Request]]:
    import op_calls

    from fuzz import recorded
    from tensorlet.core import registry
    from tensorlet.core.dispatch import python_name

    signature = registry.signature_of(name)
    for size, n in SCALES.items():
        if not any(cell.endswith(size) for cell in cells):
            continue
        if name in (makers := op_calls.makers(n)):
            call = makers[name][1]()
            inputs, attrs = call.inputs, call.attrs
        elif size == "small" and name in recorded.op_types():
            attrs, flat = recorded.some_call(name, 0)
            held = [op_calls.held(array, kind.name) for kind, array in flat]
            inputs = signature.group_inputs(held, attrs)
            inferred = {
                x for y in signature.inputs for x in (y.type_attr, y.number_attr, y.type_list_attr)
            }
            attrs = {key: attrs[key] for key in signature.attrs if key not in inferred}
        else:
            if size == "small" and (node := recorded.some_node(name, 0)) is not None:
                yield "function-small", {"graph": node.graph.as_graph_def().SerializeToString()}
            continue
        keys = [python_name(arg.name, name) for arg in signature.inputs]
        request = {"op": name, "inputs": dict(zip(keys, plain(inputs, dtype), strict=True))}
        request["attrs"] = {python_name(key, name): plain(x) for key, x in attrs.items()}
        yield from ((x, request | {"mode": x.split("-")[0]}) for x in cells if x.endswith(size))


def race(ours: Timer, peer: Peer, request: Request) -> tuple[float, float] | str:
    times = []
    for turn in range(ROUNDS):
        for who, timer in (("TensorFlow", peer), ("tensorlet", ours)):
            times.append(timer.ask(None if turn else request))
            if isinstance(times[-1], str):
                return f"{who}: {times[-1]}"
    return min(times[1::2]), min(times[::2])


def reason_for(name: str, cell: str) -> str | None:
    def matches(text: str, patterns: str) -> bool:
        return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns.split())

    lines = (HERE / "op_reasons.tsv").read_text().splitlines()
    for cells, names, reason in (line.split("\t") for line in lines):
        if matches(cell, cells) and matches(name, names):
            return reason
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer", required=True, help="a Python that has TensorFlow")
    parser.add_argument("--dtype", help="take this in place of float32")
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=CELLS)
    args = parser.parse_intermixed_args()
    sys.path.append(str(HERE.parent))
    import op_calls

    import tensorlet as tl
    from tensorlet.core import registry

    families = {name: family for name, (family, _) in op_calls.makers(1).items()}
    names = [
        name
        for name in registry.supported_ops()
        if not args.names or {name, families.get(name, "rest")} & {*args.names}
    ]
    ours, peer = Timer(tl), Peer(args.peer)
    ratios: dict[str, list[float]] = {cell: [] for cell in args.cells}
    untimed, unexplained = [], []
    print(f"{'ratio (our µs)':40}" + "".join(f"{cell:>17}" for cell in args.cells))
    for name in names:
        found = {cell: race(ours, peer, x) for cell, x in requests(name, args.cells, args.dtype)}
        timed = {cell: x for cell, x in found.items() if isinstance(x, tuple) and cell in ratios}
        note = next((x for x in found.values() if isinstance(x, str)), "")
        shown = dict.fromkeys(args.cells, "-")
        for cell, (own, other) in timed.items():
            ratios[cell].append(own / other)
            shown[cell] = f"{own / other:.2f} ({own * 1e6:.0f})"
        if slow := [cell for cell, (own, other) in timed.items() if own > LIMIT * other]:
            reasons = [reason_for(name, cell) for cell in slow]
            note = str(reasons[-1]) if all(reasons) else "NO REASON"
            unexplained += [name] * (note == "NO REASON")
        untimed += [name] * (not timed)
        if found:
            print(f"{name:40}" + "".join(f"{x:>17}" for x in shown.values()), note, flush=True)
    for cell, values in ratios.items():
        if values:
            mean, above = np.exp(np.mean(np.log(values))), sum(x > LIMIT for x in values)
            print(f"{cell}: {len(values)} ops, geometric mean {mean:.2f}, {above} above {LIMIT}")
    print("Not timed:", *untimed or ["none"])
    print(f"Above {LIMIT} for no recorded reason:", *unexplained or ["none"])
    return bool(unexplained)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    elif os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        sys.exit(subprocess.call(sys.orig_argv, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))
    else:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        sys.exit(main())
