"""Write docs/ops.md, the table of which ops run, compile and differentiate."""

from pathlib import Path

from tensorlet.autodiff.backprop import has_gradient_rule
from tensorlet.backends.cpu import primitives
from tensorlet.backends.cpu.dynamic import region  # noqa: F401  It registers the rules.
from tensorlet.backends.cpu.dynamic.translation import RULES
from tensorlet.core import catalog, registry
from tensorlet.core.traits import Trait
from tensorlet.graph.calls import CALLS, CASES, IFS, WHILES

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"

_INTRODUCTION = """\
# Ops

tensorlet runs {count} of TensorFlow's ops. `tl.supported_ops()` gives their names, and
`tensorlet show MODEL` says whether a model needs any other. `scripts/build_op_table.py` writes
this page.

- **Compiles:** the op has a compiled kernel, or is rewritten into ops that have one. That holds
  for its usual attrs and dtypes. Ops on numbers also need shapes that follow from those of the
  run's inputs. Otherwise a node runs on NumPy, and `tensorlet profile MODEL` gives the reason.
- **Gradient:** `yes` if it has a rule, and `zero` if gradients stop there by definition. Where
  the column is empty, differentiating through the op is an error that names it.

| Op | Compiles | Gradient |
|---|---|---|
"""


def _row(name: str) -> str:
    rules = registry.find_rules(name)
    assert rules is not None
    has_kernel = primitives.find(name) or name in RULES or registry.has_trait(name, Trait.TRACEABLE)
    compiles = has_kernel or hasattr(rules, "decompose") or name in CALLS | IFS | CASES | WHILES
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
