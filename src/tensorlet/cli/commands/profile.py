"""`tensorlet profile`"""

import json
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option, Without
from tensorlet.core.errors import counted
from tensorlet.inputs.prints import model_prints_aside

if TYPE_CHECKING:
    from tensorlet.runtime.profiling import KernelProfile

_SECONDS = 0.5
_SHOWN_KERNELS = 25
_LONGEST_NAME = 44


def profile(
    path: options.ModelPath,
    *,
    call: options.Call,
    runs: Annotated[
        int | None,
        Option("--runs", min=1, metavar="N", help="By default, as many as fit in 0.5 s."),
    ] = None,
    trace: Annotated[
        Path | None,
        Option("--trace", metavar="FILE", help="Write one run for ui.perfetto.dev."),
    ] = None,
    in_full: Annotated[
        bool, Option("--all", help="List every kernel, in the order in which they run.")
    ] = False,
    as_json: options.AsJson = False,
    loading: Annotated[options.Loading, Without("device")],
) -> None:
    """Time a model, kernel by kernel. Inputs that are not given are made up.

    \b
    Examples:
      tensorlet profile model.tflite --threads 1
      tensorlet profile saved_model/ --shape image=8,224,224,3 --trace run.json
    """
    from tensorlet.cli.inputs import made_up
    from tensorlet.formats.files import write_whole
    from tensorlet.runtime import profiling
    from tensorlet.runtime.native.host import find_target

    opened = loading.open(path)
    entry = call.entry(opened)
    feed = made_up.run_once(entry, call)
    runtime = opened.model.session.runtime
    prepared, arrays = entry.prepared(feed)
    profiler = profiling.Profiler(prepared.program, runtime.context)
    with terminal.working("Timing"), model_prints_aside():
        times = profiling.time_calls(entry.caller(feed), _SECONDS, runs)
        profiling.time_calls(partial(profiler.run, arrays), _SECONDS, runs)
        target = None if loading.engine is options.Engine.REFERENCE else find_target()
        peak = None if target is None else profiling.peak_flops(target) * runtime.threads

    total = sum(kernel.median for kernel in profiler.kernels)
    report = {
        "seconds": statistics.median(times),
        "fastest_seconds": min(times),
        "runs": len(times),
        "threads": runtime.threads,
        "target": target and target.name,
        "peak_gflops": peak and peak / 1e9,
        "kernels": [_kernel_facts(kernel, total) for kernel in profiler.kernels],
    }
    if trace is not None:
        with write_whole(trace) as file:
            file.write(json.dumps(profiling.trace_events(profiler.timeline)).encode())
        terminal.note(f"Wrote {trace}; open it at https://ui.perfetto.dev")
    if as_json:
        terminal.say_json(report)
    else:
        _print_report(report, in_full)


def _kernel_facts(kernel: "KernelProfile", total: float) -> dict[str, Any]:
    return {
        "ops": kernel.ops,
        "node": kernel.node,
        "result": kernel.result,
        "compiled": kernel.reason is None,
        "reason": kernel.reason,
        "seconds": kernel.median,
        "share": kernel.median / total,
        "gflops": kernel.operations / kernel.median / 1e9 if kernel.operations else None,
    }


def _print_report(report: dict[str, Any], in_full: bool) -> None:
    kernels, peak = report["kernels"], report["peak_gflops"]
    terminal.say(
        f"{terminal.duration(report['seconds'])} a run on"
        f" {counted(report['threads'], 'thread')} (the median of {report['runs']};"
        f" the fastest took {terminal.duration(report['fastest_seconds'])})"
    )
    if peak:
        terminal.say(f"This CPU's peak on those threads: {peak:.0f} GFLOP/s ({report['target']})")
    by_time = sorted(kernels, key=lambda kernel: -kernel["seconds"])
    shown = kernels if in_full else by_time[:_SHOWN_KERNELS]
    compiled = sum(kernel["compiled"] for kernel in kernels)
    terminal.heading(f"Kernels ({compiled} compiled, {len(kernels) - compiled} reference)")
    terminal.table(
        [_kernel_row(kernel, peak, in_full) for kernel in shown],
        header=("time", "share", "GFLOP/s", "of peak", "ops", "result", "node"),
        right=range(4),
    )
    if rest := by_time[len(shown) :]:
        share = sum(kernel["share"] for kernel in rest)
        terminal.say(f"  and {len(rest)} more ({share:.1%}), which --all lists")

    groups = defaultdict(list)
    for kernel in by_time:
        if not kernel["compiled"]:
            groups[kernel["ops"], kernel["reason"]].append(kernel["share"])
    if groups:
        terminal.heading("Left to the reference kernels")
        ranked = sorted(groups.items(), key=lambda item: -sum(item[1]))
        rows = [(f"{sum(shares):.1%}", len(shares), *key) for key, shares in ranked]
        terminal.table(rows, header=("share", "nodes", "op", "reason"), right=(0, 1))


def _kernel_row(kernel: dict[str, Any], peak: float | None, in_full: bool) -> list[str]:
    speed, ops, node = kernel["gflops"], kernel["ops"], kernel["node"]
    if not in_full:
        ops = ops if len(ops) <= _LONGEST_NAME else f"{ops[: _LONGEST_NAME - 3]}..."
        node = node if len(node) <= _LONGEST_NAME else f"...{node[3 - _LONGEST_NAME :]}"
    return [
        terminal.duration(kernel["seconds"]),
        f"{kernel['share']:.1%}",
        f"{speed:.1f}" if speed else "",
        f"{speed / peak:.0%}" if speed and peak else "",
        ops if kernel["compiled"] else f"{ops} (reference)",
        kernel["result"],
        node,
    ]
