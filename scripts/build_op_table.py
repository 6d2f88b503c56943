"""Write docs/ops.md, the table of which ops run, compile and differentiate."""

from pathlib import Path

from tensorlet.autodiff.backprop import has_gradient_rule
from tensorlet.compiler import primitives
from tensorlet.core import catalog, registry
from tensorlet.passes.calls import CALLS, WHILES

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"

_INTRODUCTION = """\
# Ops

tensorlet runs {count} of TensorFlow's ops. `tl.supported_ops()` gives their names, and
`tensorlet show MODEL` says whether a model needs any other. `scripts/build_op_table.py` writes
this page.

- **Compiles:** the op has a compiled kernel, or is rewritten into ops that have one. That holds
  for its usual attrs on float32, when the shapes follow from those of the run's inputs; otherwise
  it runs on NumPy. `tensorlet profile MODEL` gives the reason for each such node.
- **Gradient:** `yes` if it has a rule, and `zero` if gradients stop there by definition. Where
  the column is empty, differentiating through the op is an error that names it.

| Op | Compiles | Gradient |
|---|---|---|
"""


def _row(name: str) -> str:
    rules = registry.find_rules(name)
    assert rules is not None
    compiles = primitives.find(name) or hasattr(rules, "decompose") or name in CALLS | WHILES
    gradient = "zero" if not rules.differentiable else "yes" if has_gradient_rule(name) else ""
    return f"| `{name}` | {'yes' if compiles else ''} | {gradient} |\n"


def render() -> str:
    names = registry.supported_ops()
    others = [name for name in catalog.names() if name not in names and name[0] != "_"]
    return (
        _INTRODUCTION.format(count=len(names))
        + "".join(map(_row, names))
        + f"\nThe other {len(others)} can be built, imported and exported, and stop only a run that"
        " needs them.\nMost belong to datasets, queues, TPUs and distributed training.\n"
    )


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
