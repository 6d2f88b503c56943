"""The arguments and options that several commands take."""

import enum
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

from tensorlet.cli import terminal
from tensorlet.cli.parameters import Option

if TYPE_CHECKING:
    from tensorlet.inputs.opened import Entry, OpenModel
    from tensorlet.inputs.values import Preparation


class Engine(enum.StrEnum):
    AUTO = "auto"
    COMPILED = "compiled"
    REFERENCE = "reference"


class Precision(enum.StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    INT8 = "int8"


ModelPath = Annotated[
    Path,
    Option(
        metavar="MODEL",
        help="A SavedModel, GraphDef, .meta, .tflite, Keras or TensorFlow.js model.",
    ),
]
SignatureName = Annotated[
    str | None,
    Option("--signature", "-s", metavar="NAME", help="The signature to use."),
]
Outputs = Annotated[
    list[str] | None,
    Option(
        "--output",
        "-o",
        metavar="NAME",
        help="An output or inner tensor to compute; by default the signature's. May be repeated.",
    ),
]
InnerInputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        "-i",
        metavar="NAME",
        help="An inner tensor to take as an input. May be repeated.",
    ),
]
LabelFile = Annotated[
    Path | None,
    Option(
        "--labels",
        metavar="FILE",
        help="The classes' names, as lines, CSV or JSON; by default those in the model.",
    ),
]
KeepState = Annotated[
    bool,
    Option("--keep-state", help="Carry the model's state on from one row or request to the next."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]


def _byte_count(spelled: str) -> int:
    found = re.fullmatch(r"(\d{1,19}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", spelled.upper())
    count = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if not count:
        raise click.BadParameter(f"{spelled!r} is not a size such as 1000000, 512M or 2G")
    return count


@dataclass(frozen=True)
class Loading:
    """The options of `tl.load`."""

    engine: Annotated[
        Engine,
        Option("--engine", help="Compile where it pays, all that can be compiled, or nothing."),
    ] = Engine.AUTO
    precision: Annotated[
        Precision,
        Option("--precision", help="Let convolutions and matmuls trade accuracy for speed."),
    ] = Precision.FLOAT32
    threads: Annotated[
        int | None,
        Option("--threads", min=1, metavar="N", help="How many threads; by default all cores."),
    ] = None
    max_memory: Annotated[
        int | None,
        Option(
            "--max-memory",
            parser=_byte_count,
            metavar="SIZE",
            help="The most that one op's results may take, such as 512M; by default all there is.",
        ),
    ] = None
    device: Annotated[
        str | None,
        Option("--device", metavar="NAME", help="Where to run, such as GPU:0; by default the CPU."),
    ] = None
    tags: Annotated[
        str | None,
        Option("--tags", metavar="A,B", help="Which of a SavedModel's graphs to load."),
    ] = None
    weights: Annotated[
        Path | None,
        Option("--weights", metavar="FILE", help="The weights for a .meta or Keras JSON file."),
    ] = None
    allow_files: Annotated[
        bool, Option("--allow-files", help="Let the model use files other than its own.")
    ] = False

    def keywords(self) -> dict[str, Any]:
        return asdict(self) | {"engine": self.engine.value, "precision": self.precision.value}

    def open(self, path: Path) -> "OpenModel":
        from tensorlet.inputs.opened import OpenModel

        with terminal.working(f"Loading {path.name}"):
            return OpenModel(path, **self.keywords())


@dataclass(frozen=True)
class Call:
    """What to feed and what to compute."""

    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            "-i",
            metavar="[NAME=]VALUE",
            help="An image, WAV, .npy, .npz, JSON, CSV or text file, or a literal such as 0.5 or"
            " [1,2]. The name is optional for an only input. Repeat it for each input.",
        ),
    ] = None
    shapes: Annotated[
        list[str] | None,
        Option(
            "--shape", metavar="[NAME=]1,224,224,3", help="The shape of an input that is left open."
        ),
    ] = None
    signature: SignatureName = None
    outputs: Outputs = None

    def entry(self, opened: "OpenModel") -> "Entry":
        return opened.entry(self.signature, self.outputs)

    def entries(self, opened: "OpenModel") -> list["Entry"]:
        """Every signature, unless the options are meant for one."""
        if self.signature or self.outputs or self.inputs or self.shapes:
            return [self.entry(opened)]
        return [opened.entry(name) for name in opened.signature_names]


@dataclass(frozen=True)
class Reading:
    """How files become values."""

    mean: Annotated[
        str | None,
        Option(
            "--mean",
            metavar="M|R,G,B",
            help="Pixels (0..255) become (pixel - mean) / scale. By default as the model's metadata"
            " says, or else 0..1.",
        ),
    ] = None
    scale: Annotated[
        str | None, Option("--scale", metavar="S|R,G,B", help="What pixels are divided by.")
    ] = None
    bgr: Annotated[bool, Option("--bgr", help="Give images in blue, green, red order.")] = False
    rate: Annotated[
        int | None,
        Option("--rate", min=1, max=10**6, metavar="HZ", help="The model's sample rate."),
    ] = None
    by_lines: Annotated[
        bool, Option("--lines", help="Take each line of a text file as one string.")
    ] = False
    encoding: Annotated[
        str | None,
        Option("--encoding", metavar="NAME", help="The encoding of text files, if not UTF-8."),
    ] = None
    decimal: Annotated[
        str | None,
        Option("--decimal", metavar=".|,", help="A CSV file's decimal mark, if it is in doubt."),
    ] = None

    def preparation(self) -> "Preparation":
        from tensorlet.inputs.values import Preparation, channel_numbers

        given = asdict(self)
        for name in "mean", "scale":
            given[name] = channel_numbers(f"--{name}", given[name])
        return Preparation(**given)
