"""How a model shows itself in a notebook."""

from collections.abc import Mapping
from html import escape

from tensorlet.core.spec import Spec
from tensorlet.models.signatures import Signature


def signatures_as_html(title: str, signatures: Mapping[str, Signature]) -> str:
    rows = [
        (name, side, key, str(Spec(spec.dtype, spec.shape.dims)))
        for name, signature in signatures.items()
        for side, specs in (("input", signature.inputs), ("output", signature.outputs))
        for key, spec in specs.items()
    ]
    header = _row("th", ("signature", "side", "key", "type"))
    body = "".join(_row("td", row) for row in rows)
    return f"<table><caption>{escape(title)}</caption>{header}{body}</table>"


def _row(tag: str, cells: tuple[str, ...]) -> str:
    items = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(items)}</tr>"
