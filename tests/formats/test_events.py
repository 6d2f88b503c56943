import io

import numpy as np
import pytest
from PIL import Image

import tensorlet as tl


def test_events_round_trip(tmp_path):
    graph = tl.Graph()
    graph.constant(1, name="one")
    with tl.summary.FileWriter(tmp_path / "logs") as writer:
        writer.add_graph(graph)
        writer.scalar("loss", np.float32(0.25), 7)
        writer.histogram("weights", [1, 1, 4], 7)
        writer.image("image", [[0.0, 1.0, 2.0]], 7)
        writer.text("note", "é", 7)
        first, second, *rest = tl.summary.read_events(tmp_path / "logs")
    assert first.file_version == "brain.Event:2"
    assert tl.proto.GraphDef.FromString(second.graph_def).node[0].name == "one"
    assert [event.step for event in rest] == [7] * 4
    scalar, histogram, image, text = (event.summary.value[0] for event in rest)
    assert (scalar.tag, scalar.simple_value) == ("loss", 0.25)
    assert (histogram.histo.bucket[0], histogram.histo.bucket[-1], histogram.histo.sum) == (2, 1, 6)
    pixels = np.asarray(Image.open(io.BytesIO(image.image.encoded_image_string)))
    assert pixels.tolist() == [[0, 255, 255]]
    assert text.tensor.string_val == ["é".encode()]


def test_a_file_may_end_within_a_record(tmp_path):
    with tl.summary.FileWriter(tmp_path) as writer:
        writer.scalar("loss", 1, 1)
        writer.scalar("loss", 1, 2)
    writer.path.write_bytes(writer.path.read_bytes()[:-5])
    assert [event.step for event in tl.summary.read_events(writer.path)] == [0, 1]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("scalar", ("tag", [1, 2], 0)),
        ("scalar", ("tag", "one", 0)),
        ("scalar", ("tag", 1, 0.5)),
        ("histogram", ("tag", [np.nan], 0)),
        ("image", ("tag", np.zeros((2, 2, 5)), 0)),
        ("text", ("tag", 3, 0)),
    ],
)
def test_bad_values(tmp_path, method, arguments):
    with tl.summary.FileWriter(tmp_path) as writer, pytest.raises(tl.errors.InvalidArgumentError):
        getattr(writer, method)(*arguments)
