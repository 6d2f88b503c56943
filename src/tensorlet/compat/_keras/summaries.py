"""The table that `Model.summary` prints."""

from tensorlet.compat._keras.networks import Layer
from tensorlet.core.errors import printable


def summary_lines(model: Layer) -> list[str]:
    rows = [("Layer (type)", "Output Shape", "Param #")]
    for layer in model.layers or [model]:
        shape = str(layer.output_shape) if "output" in layer.ends else "?"
        title = printable(f"{layer.name} ({layer.class_name})")
        rows.append((title, shape, f"{layer.count_params():,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    header, *lines = (
        f"{title:{widths[0]}}  {shape:{widths[1]}}  {count:>{widths[2]}}"
        for title, shape, count in rows
    )
    rule = "-" * len(header)
    total = f"Total params: {model.count_params():,}"
    return [f'Model: "{printable(model.name)}"', header, rule, *lines, rule, total]
