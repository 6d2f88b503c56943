"""Labels an image inside one graph, by putting decoding and scaling in front of a frozen model.

    python examples/label_image.py [IMAGE]

The image (JPEG, PNG, GIF or BMP, of any size) shows one digit, white on black.
"""

import argparse
import sys
from pathlib import Path

import tensorlet as tl

DIGITS = Path(__file__).parent / "digits"


def build_graph() -> tl.Graph:
    """A graph from the bytes of a file, `contents`, to `model/probabilities`."""
    graph = tl.Graph()
    contents = graph.placeholder(tl.string, [], name="contents")
    pixels = tl.raw_ops.DecodeImage(contents=contents, channels=1, expand_animations=False)
    floats = tl.raw_ops.Cast(x=pixels, DstT=tl.float32)
    batch = tl.raw_ops.ExpandDims(input=floats, axis=0)
    resized = tl.raw_ops.ResizeBilinear(images=batch, size=[28, 28], half_pixel_centers=True)
    model = (DIGITS / "digits.pb").read_bytes()
    graph.import_graph_def(model, prefix="model", input_map={"image:0": resized / 255.0})
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description="Reads the digit in an image.")
    parser.add_argument("image", nargs="?", type=Path, default=DIGITS / "eight.png")
    image = parser.parse_args().image
    try:
        with tl.Session(build_graph()) as session:
            (probabilities,) = session.run("model/probabilities", {"contents": image.read_bytes()})
    except (OSError, tl.errors.Error) as error:
        sys.exit(f"cannot label {image}: {error}")
    labels = (DIGITS / "labels.txt").read_text("utf-8").split()
    best = probabilities.argmax()
    print(f"{image.name} shows {labels[best]} ({probabilities[best]:.1%} likely)")


if __name__ == "__main__":
    main()
