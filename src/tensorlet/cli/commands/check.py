"""`tensorlet check`"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option, Without

if TYPE_CHECKING:
    from tensorlet.cli.checking.verdicts import Outcome

_CONCLUSIONS = {
    "passed": "Passed: the model runs, and the results agree.",
    "undecided": "Undecided: not everything could be compared.",
    "failed": "Failed: something cannot run, or gives other results.",
}


def check(
    path: options.ModelPath,
    *,
    against: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="PYTHON",
            help="An interpreter that has TensorFlow or LiteRT, to compare numbers and speed with.",
        ),
    ] = None,
    call: options.Call,
    tolerance: Annotated[
        float,
        Option("--tolerance", min=0, metavar="T", help="Relative to each output's largest value."),
    ] = 1e-4,
    as_json: options.AsJson = False,
    reading: options.Reading,
    loading: Annotated[options.Loading, Without("engine")],
) -> None:
    """Find out whether a model runs here, and gives the right numbers.

    It runs each signature on both engines, with made-up values for inputs that are not given. The
    status is 0 only if everything runs and agrees.

    \b
    Examples:
      tensorlet check saved_model/
      tensorlet check saved_model/ --input photo.jpg --precision int8
      tensorlet check model.tflite --input photo.jpg --against ~/venvs/litert/bin/python
    """
    from tensorlet.cli import summary, summary_text
    from tensorlet.cli.checking.peer import Peer
    from tensorlet.cli.checking.verdicts import Check, Verdict, worst
    from tensorlet.cli.inputs.made_up import complete_feed
    from tensorlet.graph.calls import with_nested

    preparation = reading.preparation()
    peer = None if against is None else Peer(against)
    loading = replace(loading, engine=options.Engine.COMPILED)
    compiled = replace(loading, precision=options.Precision.FLOAT32).open(path)
    reduced = None if loading.precision is options.Precision.FLOAT32 else loading.open(path)
    reference = replace(loading, engine=options.Engine.REFERENCE, device=None).open(path)
    entries = call.entries(compiled)
    unsupported = summary.unsupported_ops(with_nested(compiled.model.graph.nodes), entries)
    if not as_json:
        terminal.say(f"{path} ({compiled.model.format})")
        summary_text.print_unsupported(unsupported)

    outcomes = []
    for number, entry in enumerate(entries, start=1):
        feed, is_made_up = complete_feed(entry, call, preparation)
        twin = reference.entry(entry.signature, call.outputs)
        cheaper = None if reduced is None else reduced.entry(entry.signature, call.outputs)
        with terminal.working(f"Checking {number} of {len(entries)}"):
            outcomes.append(Check(entry, twin, feed, is_made_up, tolerance, peer, cheaper).run())
        if not as_json:
            _print_outcome(outcomes[-1])
    verdict = worst(*(outcome.verdict for outcome in outcomes))
    if verdict is Verdict.PASSED and any(op["needed"] for op in unsupported.values()):
        verdict = Verdict.UNDECIDED  # They lie on a branch that these inputs did not take.
    if as_json:
        signatures = [asdict(outcome) for outcome in outcomes]
        terminal.say_json({"verdict": verdict, "unsupported_ops": unsupported, "runs": signatures})
    else:
        terminal.heading(_CONCLUSIONS[verdict])
    if verdict is not Verdict.PASSED:
        terminal.note(f"error: the check of {path} did not pass")
        raise SystemExit(1)


def _print_outcome(outcome: "Outcome") -> None:
    name = "The model" if outcome.signature is None else f"Signature {outcome.signature}"
    terminal.heading(f"{name}: {outcome.verdict}")
    if outcome.seconds is not None:
        terminal.say(f"  A run takes {terminal.duration(outcome.seconds)}.")
    for comparison in outcome.comparisons:
        speed = ""
        if comparison.seconds and outcome.seconds:
            ratio = comparison.seconds / outcome.seconds
            speed = (
                f", which takes {terminal.duration(comparison.seconds)} ({ratio:.2f} times ours)"
            )
        terminal.say(f"  Against {comparison.against}{speed}:")
        terminal.table(
            (f"  {key}", "agrees" if gap.agrees else "DIFFERS", gap.description)
            for key, gap in comparison.outputs.items()
        )
        if comparison.first_difference:
            terminal.say(f"    The first node that differs is {comparison.first_difference}.")
    if (trade := outcome.trade) and outcome.seconds:
        time, share = terminal.duration(trade.seconds), trade.seconds / outcome.seconds
        terminal.say(f"  In {trade.precision} a run takes {time}, {share:.2f} of that in float32:")
        terminal.table((f"  {key}", gap) for key, gap in trade.differences.items())
    for problem in outcome.problems:
        for line in terminal.in_command_line_words(problem).split("\n"):
            terminal.say(f"  {line}")
