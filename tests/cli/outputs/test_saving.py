import json

import numpy as np
import pytest
from PIL import Image

import tensorlet as tl
from tests.support.command_line import echo_model, tensorlet, write
from tests.support.model_files import output, write_graph


def test_arrays_json_and_csv(tmp_path):
    model = echo_model(tmp_path, x=("float32", [2, 2]), t=("string", [2]))
    for name in "a.npz", "a.json", "a.csv":
        inputs = "-i", "x=[[0.1,-2],[3,4]]", "-i", 't=["=1+1","é"]'
        assert tensorlet("run", model, *inputs, "--save", tmp_path / name).status == 0
    with np.load(tmp_path / "a.npz") as arrays:
        np.testing.assert_array_equal(arrays["x_out:0"], np.float32([[0.1, -2], [3, 4]]))
        assert arrays["t_out:0"].tolist() == [b"=1+1", "é".encode()]
    assert json.loads((tmp_path / "a.json").read_text())["t_out:0"] == ["=1+1", "é"]
    assert (tmp_path / "a.csv").read_text("utf-8").splitlines() == [
        "\ufeffx_out:0[0],x_out:0[1],t_out:0",
        "0.1,-2.0,'=1+1",
        "3.0,4.0,é",
    ]


def test_a_ranking_as_csv(tmp_path):
    model = echo_model(tmp_path, x=("float32", [1, 2]))
    labels = write(tmp_path, "labels.txt", "a\n@b")
    tensorlet(
        "run", model, "-i", "1,2", "--top", 1, "--labels", labels, "--save", tmp_path / "a.csv"
    )
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["x_out:0,0,1,1,'@b,2.0"]


@pytest.mark.parametrize("scaling", [[], ["--mean=127.5", "--scale=127.5"], ["--scale=1"]])
@pytest.mark.parametrize("shape", [[1, 5, 6, 3], [1, 3, 5, 6]])
def test_an_image_comes_back_as_it_went_in(tmp_path, shape, scaling):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    model = echo_model(tmp_path, x=("float32", shape))
    tensorlet("run", model, "-i", tmp_path / "in.png", *scaling, "--save", tmp_path / "out.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), pixels)


def test_a_detectors_boxes_are_listed_and_drawn(tmp_path):
    graph = tl.Graph()
    graph.placeholder(tl.uint8, [1, 8, 8, 3])
    results = {"a": [[[0.25, 0.5, 0.75, 1], [0, 0, 1, 1]]], "b": [[1.0, 0]], "c": [[0.9, 0.2]]}
    for name, value in results.items():
        output(graph, "Identity", [graph.constant(value)], name)
    model = write_graph(tmp_path / "m.pb", graph)
    Image.new("RGB", (201, 101)).save(tmp_path / "in.png")
    files = "-i", tmp_path / "in.png", "--labels", write(tmp_path, "l.txt", "cat\ndog")
    done = tensorlet("run", model, *files, "--save", tmp_path / "out.png")
    assert done.out.splitlines()[-1].split() == [
        "dog",
        "0.9000",
        "0.250",
        "0.500",
        "0.750",
        "1.000",
    ]
    assert Image.open(tmp_path / "out.png").getbbox() == (100, 25, 201, 76)
