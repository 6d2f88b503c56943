"""The arguments and options that several commands take."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class Engine(enum.StrEnum):
    AUTO = "auto"
    COMPILED = "compiled"
    REFERENCE = "reference"


ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A SavedModel folder, a GraphDef, a .meta file, a .tflite file or a Keras file.",
    ),
]
Tags = Annotated[
    str | None,
    typer.Option("--tags", metavar="A,B", help="Which of a SavedModel's graphs to load."),
]
Weights = Annotated[
    Path | None,
    typer.Option("--weights", metavar="FILE", help="The weights for a .meta or Keras JSON file."),
]
AllowFiles = Annotated[
    bool, typer.Option("--allow-files", help="Let the model use files other than its own.")
]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, metavar="N", help="How many threads; by default all cores."),
]
DeviceName = Annotated[
    str | None,
    typer.Option(
        "--device", metavar="NAME", help="Where to run, such as GPU:0; by default the CPU."
    ),
]
EngineChoice = Annotated[
    Engine,
    typer.Option("--engine", help="Compile where it pays, all that can be compiled, or nothing."),
]
SignatureName = Annotated[
    str | None,
    typer.Option("--signature", "-s", metavar="NAME", help="The signature to use."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="[NAME=]VALUE",
        help="A picture, WAV, .npy, .npz, JSON, CSV or text file, or a literal such as 0.5 or"
        " [1,2]. The name is optional for an only input. Repeat it for each input.",
    ),
]
Outputs = Annotated[
    list[str] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="NAME",
        help="An output or inner tensor to compute; by default the signature's. May be repeated.",
    ),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="[NAME=]1,224,224,3", help="The shape of an input that is left open."
    ),
]
Mean = Annotated[
    str | None,
    typer.Option(
        "--mean",
        metavar="M|R,G,B",
        help="Pixels (0..255) become (pixel - mean) / scale. By default as the model's metadata"
        " says, or else 0..1.",
    ),
]
Scale = Annotated[
    str | None, typer.Option("--scale", metavar="S|R,G,B", help="What pixels are divided by.")
]
Bgr = Annotated[bool, typer.Option("--bgr", help="Give pictures in blue, green, red order.")]
Rate = Annotated[
    int | None,
    typer.Option("--rate", min=1, max=10**6, metavar="HZ", help="The model's sample rate."),
]
ByLines = Annotated[
    bool, typer.Option("--lines", help="Take each line of a text file as one string.")
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="The encoding of text files, if not UTF-8."),
]
Decimal = Annotated[
    str | None,
    typer.Option("--decimal", metavar=".|,", help="A CSV file's decimal mark, if it is in doubt."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
