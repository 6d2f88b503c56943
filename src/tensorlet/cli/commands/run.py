"""`tensorlet run`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option

_DEFAULT_TOP = 5


def run(
    path: options.ModelPath,
    *,
    call: options.Call,
    top: Annotated[
        int | None, Option("--top", min=1, metavar="K", help="Show the K best classes.")
    ] = None,
    label_file: options.LabelFile = None,
    as_json: options.AsJson = False,
    destination: Annotated[
        Path | None,
        Option(
            "--save",
            metavar="FILE",
            help="Write the results as .npz, .npy, .json or .csv; or as .png or .jpg, for an output"
            " that is an image or a detector's boxes.",
        ),
    ] = None,
    dequantize: Annotated[
        bool, Option("--dequantize", help="Give quantised outputs as real numbers.")
    ] = False,
    min_score: Annotated[
        float, Option("--min-score", metavar="S", help="The least score of a detection.")
    ] = 0.5,
    keep_state: options.KeepState = False,
    reading: options.Reading,
    loading: options.Loading,
) -> None:
    """Run a model on files or literal values.

    \b
    Examples:
      tensorlet run model.tflite --input photo.jpg --top 5
      tensorlet run frozen.pb --input photo.jpg --mean 127.5 --scale 127.5 --labels labels.txt
      tensorlet run detector.tflite --input street.jpg --save boxes.png
      tensorlet run saved_model/ --input rows.csv --save scores.csv
      tensorlet run saved_model/ --input x=batch.npy --input threshold=0.5 --json
    """
    from tensorlet.cli.inputs import gathering
    from tensorlet.cli.inputs.labels import read_labels
    from tensorlet.cli.outputs import plain, printing, saving
    from tensorlet.cli.outputs.detections import find_detections
    from tensorlet.cli.outputs.ranking import rank_outputs

    preparation = reading.preparation()
    labels = None if label_file is None else read_labels(label_file, reading.encoding)
    if destination is not None:
        saving.check_destination(destination)
    opened = loading.open(path)
    entry = gathering.with_shapes(call.entry(opened), call.shapes or [])
    values = gathering.gather(entry, call.inputs or [], preparation)
    gathering.require_all(entry, values)
    image = next((value.image for value in values.values() if value.image), None)
    if image is None and (reading.mean or reading.scale or reading.bgr):
        terminal.note("warning: --mean, --scale and --bgr apply only to images that are decoded")

    feeds = gathering.feeds_of(values)
    if len(feeds) > 1 and not (keep_state or any(x.is_stream for x in values.values())):
        entry = entry.isolated([entry.port(key) for key in values])
    results = gathering.joined([entry.run(feed) for feed in terminal.progress(feeds, "Running")])
    ports = entry.outputs
    if dequantize:
        results = {key: ports[key].real_values(result) for key, result in results.items()}
        ports = {key: replace(port, quantization=None) for key, port in ports.items()}
    detections = None
    if image is not None:
        names = labels.likeliest if labels else None
        detections = find_detections(results, ports, names, min_score)
    is_for_reading = not as_json and destination is None
    has_labels = labels is not None or any(port.has_class_labels for port in ports.values())
    rankings = {}
    if detections is not None:
        detections = detections[:top]
    elif top or (has_labels and is_for_reading):
        rankings = rank_outputs(results, ports, top or _DEFAULT_TOP, labels)

    if destination is not None:
        saving.save(destination, saving.Outcome(results, ports, rankings, detections, image))
    if as_json:
        terminal.say_json(plain.plain_results(results, rankings))
    elif detections is not None:
        printing.print_detections(detections, min_score)
    elif rankings:
        printing.print_rankings(rankings)
    elif destination is None:
        printing.print_results(results, ports)
