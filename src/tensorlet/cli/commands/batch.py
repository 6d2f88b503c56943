"""`tensorlet batch`"""

import contextlib
import enum
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option, Without
from tensorlet.core.errors import InvalidValueError, counted, listing
from tensorlet.core.extras import require_extra

if TYPE_CHECKING:
    from tensorlet.batch.job import Job

_SHOWN_FAULTS = 5


class OutputFormat(enum.StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    JSONL = "jsonl"


class InputFormat(enum.StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    JSONL = "jsonl"
    TFRECORD = "tfrecord"
    IMAGES = "pictures"


def batch(
    path: options.ModelPath,
    source: Annotated[
        str,
        Option(
            metavar="INPUT",
            help="A Parquet, CSV, JSON Lines or TFRecord file, or a folder of them or of images."
            " It may be a URI such as s3://bucket/rows, and so may OUTPUT.",
        ),
    ],
    destination: Annotated[str, Option(metavar="OUTPUT", help="A folder for the parts.")],
    *,
    output_format: Annotated[
        OutputFormat, Option("--format", help="The format of the parts.")
    ] = OutputFormat.PARQUET,
    input_format: Annotated[
        InputFormat | None,
        Option("--input-format", help="The kind of input; by default as the names say."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="INPUT=COLUMN[,...]",
            help="The column for an input, or several that make up a vector. May be repeated.",
        ),
    ] = None,
    whole_rows: Annotated[
        bool,
        Option("--whole-rows", help="Take each row as a whole input, with its first axis."),
    ] = False,
    inner_inputs: options.InnerInputs = None,
    signature: options.SignatureName = None,
    outputs: Annotated[
        list[str] | None,
        Option(
            "--output",
            "-o",
            metavar="[COLUMN=]NAME",
            help="An output or inner tensor to add; by default the signature's. May be repeated.",
        ),
    ] = None,
    top: Annotated[
        int | None,
        Option("--top", min=1, metavar="K", help="Keep only the K best classes of the scores."),
    ] = None,
    label_file: options.LabelFile = None,
    keep_state: options.KeepState = False,
    batch_size: Annotated[
        int | None, Option("--batch-size", min=1, metavar="ROWS", help="The rows of one run.")
    ] = None,
    part_rows: Annotated[
        int | None, Option("--part-rows", min=1, metavar="ROWS", help="The most in a part.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Discard the results of an earlier job.")
    ] = False,
    ray: Annotated[
        str | None,
        Option("--ray", metavar="ADDRESS", help="A Ray cluster to run on; local starts one."),
    ] = None,
    workers: Annotated[
        int | None,
        Option("--workers", min=1, metavar="N", help="On Ray; by default one for each core."),
    ] = None,
    reading: Annotated[options.Reading, Without("rate", "by_lines")],
    loading: options.Loading,
) -> None:
    """Score many rows or images into a folder. Run it again to go on after an interruption.

    \b
    Examples:
      tensorlet batch saved_model/ rows.parquet scores/
      tensorlet batch model.tflite photos/ scores/ --format csv
      tensorlet batch saved_model/ iris.csv scores/ --column features=length,width --ray local
    """
    if ray is None:
        require_extra("batch", "pyarrow")
    else:
        require_extra("ray", "ray", "pyarrow")
    from tensorlet.batch.job import Job, Request
    from tensorlet.batch.places import as_place
    from tensorlet.batch.sources.finding import find_inputs
    from tensorlet.cli.inputs.labels import read_labels

    if keep_state and ray is not None:
        raise InvalidValueError("--keep-state runs the rows one after another, so not with --ray")
    if label_file and not top:
        raise InvalidValueError("--labels names the best classes, so it needs --top")
    output = as_place(destination)
    inputs = find_inputs(as_place(source), input_format and input_format.value, output)
    if inputs.left_out:
        names = listing(inputs.left_out, limit=3)
        terminal.note(f"warning: taking only the {inputs.kind} files, so not {names}")
    request = Request(
        model=path.expanduser().absolute(),
        inputs=inputs,
        output=output.absolute(),
        output_kind=output_format.value,
        signature=signature,
        outputs={x.partition("=")[0]: x.split("=", 1)[-1] for x in outputs or ()},
        columns=dict(map(_parse_columns, columns or ())),
        preparation=reading.preparation(),
        inner_inputs=tuple(inner_inputs or ()),
        whole_rows=whole_rows,
        keeps_state=keep_state,
        top=top,
        labels=read_labels(label_file, reading.encoding).readings if label_file else (),
        batch_size=batch_size,
        part_rows=part_rows,
        load_options=loading.keywords()
        | {"weights": loading.weights and loading.weights.absolute()},
    )
    with terminal.working(f"Loading {path.name}"):
        job = Job(request)
    _run(job, overwrite, ray, workers)


def _parse_columns(argument: str) -> tuple[str, list[str]]:
    key, _, names = argument.partition("=")
    if not (key and names):
        raise InvalidValueError(f"--column takes INPUT=COLUMN, not {argument!r}")
    return key, [name.strip() for name in names.split(",")]


def _run(job: "Job", overwrite: bool, ray: str | None, workers: int | None) -> None:
    from tensorlet.batch.cluster import run_on_ray
    from tensorlet.batch.job import pieces_of

    if ray is None:
        with _progress_bar(0, None) as advance:
            surveys, early = job.survey_and_score(advance)
    else:
        with terminal.working("Counting the rows"):
            surveys, early = job.survey(), {}
    if outdated := job.claim_folder(surveys, overwrite=overwrite):
        terminal.note(f"Doing {counted(outdated, 'part')} of an earlier release again.")
    pieces, finished = pieces_of(surveys), job.folder.done()
    pending = [piece for piece in pieces if piece.number not in finished]
    total = sum(piece.rows for piece in pieces)
    done = total - sum(piece.rows for piece in pending)
    if done and not early:
        terminal.note(f"An earlier run has done {done:,} of {counted(total, 'row')}.")
    with _progress_bar(done, total) as advance:
        if ray is not None and pending:
            faults = run_on_ray(ray, job, pending, surveys, advance, workers)
        else:
            faults = job.run(pending, surveys, advance)
        earlier = (fault for number in early if number in finished for fault in early[number])
        for index, fault in enumerate(itertools.chain(earlier, faults)):
            if index < _SHOWN_FAULTS:
                file, reason = fault.pop("file"), fault.pop("error")
                place = "".join(f", {unit} {number}" for unit, number in fault.items())
                terminal.note(f"warning: {file}{place}: {reason}")
    bad = job.finish(surveys)
    if bad == total > 0:
        raise InvalidValueError(f"no row could be scored; {job.folder.errors_path} says why")
    terminal.say(f"Scored {counted(total - bad, 'row')} into {job.folder.path}")
    if bad:
        terminal.note(f"warning: {counted(bad, 'bad row')}; see {job.folder.errors_path}")


@contextlib.contextmanager
def _progress_bar(done: int, total: int | None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield int
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(file=sys.stderr),
        transient=True,
    ) as progress:
        task = progress.add_task("Scoring" if total else "Reading", total=total, completed=done)
        yield lambda rows: progress.advance(task, rows)
