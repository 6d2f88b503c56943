"""Prints a model's facts for a person to read."""

import textwrap
from collections.abc import Sequence

from tensorlet.cli import terminal
from tensorlet.cli.summary import Facts
from tensorlet.core import shapes
from tensorlet.core.errors import counted

_MOST_LISTED = 30
_SHOWN_LABELS = 3


def print_summary(facts: Facts, *, in_full: bool) -> None:
    terminal.say(facts["path"])
    terminal.table(overview(facts))
    if "members" in facts:
        _print_members(facts, in_full)
    for name, signature in facts.get("signatures", {}).items():
        terminal.heading(f"Signature {name}")
        terminal.table(port_rows(signature))
    if "inputs" in facts:
        is_guess = facts["format"] in ("GraphDef", "MetaGraph")
        terminal.heading("Likely inputs and outputs" if is_guess else "Inputs and outputs")
        terminal.table(port_rows(facts) or [["none"]])
    if facts.get("predictions"):
        terminal.heading("Inner tensors that may be predictions, for --output")
        terminal.table((name, _type(tensor)) for name, tensor in facts["predictions"].items())
    if "layers" in facts:
        _print_layers(facts["layers"])
    if "custom_layers" in facts:
        terminal.heading("Custom layers, for which tl.load needs custom_layers")
        terminal.table([line] for line in facts["custom_layers"])
    if "checkpoint" in facts:
        _print_checkpoint(facts["checkpoint"], in_full or facts["format"] == "Checkpoint")
    if "ops" in facts:
        terminal.heading(f"Ops ({sum(facts['ops'].values()):,})")
        counts = ", ".join(f"{name}\0{count:,}" for name, count in facts["ops"].items())
        for line in textwrap.wrap(counts, 96, break_long_words=False, break_on_hyphens=False):
            terminal.say("  " + line.replace("\0", " "))
        print_unsupported(facts["unsupported_ops"])


def overview(facts: Facts) -> list[tuple[str, str]]:
    parameters = facts.get("parameters", {})
    by_dtype = ", ".join(
        dtype if len(parameters) == 1 else f"{count:,} {dtype}"
        for dtype, count in parameters.items()
    )
    rows = {
        "format": facts["format"],
        "tags": ", ".join(facts.get("tags", ())),
        "size": terminal.byte_size(facts["bytes"]),
        "parameters": f"{sum(parameters.values()):,} ({by_dtype})" if parameters else "none",
        "quantisation": facts.get("quantization"),
        **facts.get("metadata", {}),
    }
    if "parameters" not in facts:
        del rows["parameters"]
    return [(name, " ".join(text.split())) for name, text in rows.items() if text]


def port_rows(signature: Facts) -> list[list[str]]:
    return [
        [side.removesuffix("s"), key, _type(port), "; ".join(_remarks(port))]
        for side in ("inputs", "outputs")
        for key, port in signature[side].items()
    ]


def _type(tensor: Facts) -> str:
    shape = None if tensor["shape"] is None else tuple(tensor["shape"])
    return f"{tensor.get('layout', '')} {tensor['dtype']}{shapes.describe(shape)}".lstrip()


def _remarks(port: Facts) -> list[str]:
    remarks = ["optional"] if port.get("has_default") else []
    if quantization := port.get("quantization"):
        remarks.append(
            f"scale {quantization['scale']:.6g}, zero point {quantization['zero_point']}"
        )
    for field in "mean", "std":
        if field in port:
            remarks.append(f"{field} {','.join(f'{number:g}' for number in port[field])}")
    if labels := port.get("labels"):
        shown = ", ".join(labels[:_SHOWN_LABELS] + ["..."] * (len(labels) > _SHOWN_LABELS))
        remarks.append(f"{counted(len(labels), 'label')}: {shown}")
    return remarks


def _print_layers(layers: list[Facts]) -> None:
    terminal.heading(f"Layers ({len(layers)})")
    rows = []
    for previous, layer in zip([None, *layers], layers):
        follows_previous = previous is not None and layer["inbound"] == [previous["name"]]
        rows.append(
            (
                layer["name"],
                layer["class"],
                " ".join(map(shapes.describe, layer["output_shapes"])) or "?",
                f"{layer['parameters']:,}",
                "" if follows_previous else ", ".join(layer["inbound"]),
            )
        )
    terminal.table(rows, header=("name", "class", "output", "parameters", "fed by"), right=[3])


def _print_checkpoint(tensors: Facts, in_full: bool) -> None:
    terminal.heading(f"Checkpoint ({counted(len(tensors), 'tensor')})")
    rows = [(name, _type(tensor)) for name, tensor in tensors.items()]
    _print_rows(rows, in_full)


def _print_members(facts: Facts, in_full: bool) -> None:
    members = facts["members"]
    terminal.heading(f"Members ({len(members):,})")
    # Models come first, so that a long list is not cut before them.
    ordered = sorted(members.items(), key=lambda item: item[1]["format"] is None)
    rows = [(name, x["format"] or "", terminal.byte_size(x["bytes"])) for name, x in ordered]
    _print_rows(rows, in_full)
    if facts["format"] == "Archive":
        terminal.heading(f"Name one as {facts['path']}/MEMBER")


def _print_rows(rows: Sequence[Sequence[str]], in_full: bool) -> None:
    terminal.table(rows if in_full else rows[:_MOST_LISTED])
    if not in_full and len(rows) > _MOST_LISTED:
        terminal.say(f"  and {len(rows) - _MOST_LISTED:,} more, which --all lists")


def print_unsupported(ops: Facts) -> None:
    needed = [(name, op["count"], op["reason"]) for name, op in ops.items() if op["needed"]]
    unused = [name for name, op in ops.items() if not op["needed"]]
    if needed:
        terminal.heading("Ops that cannot run")
        terminal.table(needed, right=[1])
    if unused:
        terminal.heading("Ops that cannot run, but that no output needs")
        terminal.say("  " + ", ".join(unused))
    if not ops:
        terminal.heading("Every op can run.")
