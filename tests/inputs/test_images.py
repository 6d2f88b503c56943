import numpy as np
import pytest
from PIL import Image

import tensorlet as tl
from tests.support.command_line import echo, lite_echo_model, tensorlet
from tests.support.model_files import output, write_graph

ORANGE = Image.new("RGB", (1, 1), (255, 102, 0))


def saved(folder, image, **options):
    image.save(folder / "image.png", **options)
    return folder / "image.png"


def fed(folder, image, shape, *arguments, dtype="float32", **options):
    done = echo(folder, dtype, shape, "-i", saved(folder, image, **options), *arguments)
    return np.array(done.json["x_out:0"])


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (ORANGE, [1, 0.4, 0]),
        (ORANGE.quantize(), [1, 0.4, 0]),
        (Image.new("L", (1, 1), 51), [0.2] * 3),
        (Image.new("1", (1, 1), 1), [1] * 3),
        (Image.fromarray(np.uint16([[13107]])), [0.2] * 3),
        (Image.new("RGBA", (1, 1), (0, 0, 0, 51)), [0.8] * 3),
        (Image.new("LA", (1, 1), (255, 51)), [0.2] * 3),
    ],
    ids=lambda item: getattr(item, "mode", ""),
)
def test_every_mode_becomes_rgb(tmp_path, image, expected):
    np.testing.assert_allclose(fed(tmp_path, image, [None, 1, 1, 3]), [[[expected]]], atol=1e-6)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ([None, 6, 5, 1], (1, 6, 5, 1)),
        ([1, 3, 6, 5], (1, 3, 6, 5)),
        ([None, 6, 5], (1, 6, 5)),
        ([None, None, 3], (2, 7, 3)),
        ([None, 64], (1, 64)),
        (None, (1, 2, 7, 3)),
    ],
)
def test_layouts(tmp_path, declared, expected):
    assert fed(tmp_path, ORANGE.resize((7, 2)), declared).shape == expected


def test_an_open_input_takes_the_given_size_and_its_convolutions_channels(tmp_path):
    assert fed(tmp_path, ORANGE, None, "--shape", "1,4,5,3").shape == (1, 4, 5, 3)
    graph = tl.Graph()
    operands = graph.placeholder(tl.float32), np.ones((1, 1, 1, 1), np.float32)
    output(graph, "Conv2D", operands, "y", strides=[1] * 4, padding="SAME")
    model = write_graph(tmp_path / "grey.pb", graph)
    done = tensorlet("run", model, "-i", saved(tmp_path, ORANGE), "--scale", 1, "--json")
    assert done.json == {"y:0": [[[[136]]]]}


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    row = Image.fromarray(np.uint8([[0, 255]]))
    assert fed(tmp_path, row, [None, None, 1], exif=exif).tolist() == [[[0]], [[1]]]


@pytest.mark.parametrize(
    ("dtype", "arguments", "expected"),
    [
        ("float32", ["--mean", "127.5", "--scale", "127.5"], [1, -0.2, -1]),
        ("float32", ["--mean", "1,2,3", "--bgr"], [-1, 100, 252]),
        ("uint8", [], [255, 102, 0]),
        ("int8", [], [127, -26, -128]),
    ],
)
def test_scaling(tmp_path, dtype, arguments, expected):
    found = fed(tmp_path, ORANGE, [1, 1, 1, 3], *arguments, dtype=dtype)
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "quantization", "expected"),
    [("float32", {}, [51, 0, -34]), ("int8", {"scale": 0.5, "zero_point": 1}, [103, 1, -67])],
)
def test_the_models_own_normalisation(tmp_path, dtype, quantization, expected):
    takes = {4: [{0: ("B", 1), 1: {0: np.float32([102]), 1: np.float32([3])}}]}
    model = lite_echo_model(tmp_path, dtype, (1, 1, 1, 3), takes=takes, **quantization)
    done = tensorlet("run", model, "-i", saved(tmp_path, ORANGE), "--json")
    assert done.json == {"y": [expected]}
    assert "mean 102; std 3" in tensorlet("show", model).out
