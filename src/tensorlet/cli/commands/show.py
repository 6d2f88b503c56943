"""`tensorlet show`"""

from pathlib import Path
from typing import Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option, Without
from tensorlet.core.errors import Error


def show(
    path: options.ModelPath,
    *,
    as_json: options.AsJson = False,
    page: Annotated[
        Path | None,
        Option("--html", metavar="FILE", help="Write a page with the graph, to browse."),
    ] = None,
    in_full: Annotated[
        bool, Option("--all", help="List all of a long checkpoint or archive.")
    ] = False,
    loading: Annotated[options.Loading, Without("engine", "precision", "threads", "device")],
) -> None:
    """Describe a model or a checkpoint: inputs, outputs, weights and ops.

    \b
    Examples:
      tensorlet show model.tflite
      tensorlet show saved_model/ --json
      tensorlet show bundle.task
      tensorlet show training/model.ckpt-1000
      tensorlet show frozen.pb --html graph.html
    """
    from tensorlet.cli import summary, summary_text
    from tensorlet.cli.page.writing import write_page
    from tensorlet.formats.checkpoints import finding

    try:
        opened = loading.open(path)
    except Error as error:
        from tensorlet.models.keras.loader import CustomLayersError
        from tensorlet.models.locating import SeveralModelsError

        if page is None and isinstance(error, CustomLayersError):
            facts = summary.summarize_keras_outline(path, loading.weights)
        elif page is None and isinstance(error, SeveralModelsError) and error.members:
            facts = summary.summarize_archive(path, error.members)
        elif page is None and "a checkpoint without its graph" in error.message:
            facts = summary.summarize_checkpoint(finding.open_prefix(finding.find_prefix(path)))
        else:
            raise
    else:
        facts = summary.summarize(opened)
        if page is not None:
            write_page(page, opened, facts)
            terminal.note(f"Wrote {page}")
    if as_json:
        terminal.say_json(facts)
    else:
        summary_text.print_summary(facts, in_full=in_full)
