"""`tensorlet run`"""

from pathlib import Path
from typing import Annotated

import typer

from tensorlet.cli import options, terminal


def run(
    path: options.ModelPath,
    inputs: options.Inputs = None,
    signature: options.SignatureName = None,
    outputs: options.Outputs = None,
    top: Annotated[
        int | None, typer.Option("--top", min=1, metavar="K", help="Show the K best classes.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option("--labels", metavar="FILE", help="The classes' names, one to a line."),
    ] = None,
    as_json: options.AsJson = False,
    tags: options.Tags = None,
    threads: options.Threads = None,
    engine: options.EngineChoice = options.Engine.AUTO,
) -> None:
    """Run a model on files or literal values."""
    from tensorlet.cli.inputs.gathering import gather
    from tensorlet.cli.inputs.text import read_labels
    from tensorlet.cli.inputs.values import Preparation
    from tensorlet.cli.opened import OpenModel
    from tensorlet.cli.outputs import plain, printing, ranking

    entry = OpenModel(path, tags=tags, threads=threads, engine=engine.value).entry(
        signature, outputs
    )
    values = gather(entry, inputs or [], Preparation())
    results = entry.run({key: value.array for key, value in values.items()})
    names = read_labels(labels, None) if labels else None
    rankings = ranking.rank_outputs(results, entry.outputs, top, names) if top else {}
    if as_json:
        terminal.say_json(plain.plain_results(results, rankings))
    elif rankings:
        printing.print_rankings(rankings)
    else:
        printing.print_results(results, entry.outputs)
