"""Write the lists of layers, activations and operations at the end of docs/keras.md."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tensorlet.models.keras import layers
from tensorlet.models.keras.activations import ACTIVATIONS
from tensorlet.models.keras.layer import LAYERS
from tensorlet.models.keras.operations import arithmetic, arrays, neural

PAGE = Path(__file__).parents[1] / "docs" / "keras.md"
HEADING = "## Layers\n"


def _item(title: str, names: Iterable[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in sorted(names) if "_of_keras_" not in name)
    return textwrap.fill(f"- **{title}:** {listed}", 100, subsequent_indent="  ") + "\n"


def render() -> str:
    families = defaultdict(list)
    for name, cls in LAYERS.items():
        package, _, family = cls.__module__.rpartition(".")
        if package == layers.__name__:
            families[family.capitalize()].append(name)
    return "".join(
        [
            PAGE.read_text("utf-8").partition(HEADING)[0],
            f"{HEADING}\n`scripts/build_keras_layer_list.py` writes this section.\n\n",
            *(_item(family, names) for family, names in sorted(families.items())),
            _item("Activations", ACTIVATIONS),
            _item("`keras.ops`", arithmetic.FUNCTIONS | arrays.FUNCTIONS | neural.FUNCTIONS),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
