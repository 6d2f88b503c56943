import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tensorlet as tl
from tests.support import keras_files
from tests.support.command_line import HOSTILE, lite_echo_model, tensorlet
from tests.support.model_files import (
    DIGITS,
    frozen_graph,
    output,
    write_graph,
    write_saved_model,
    write_weights,
)


@pytest.mark.parametrize("name", ["digits.pb", "digits.tflite", "digits.keras", "saved_model"])
def test_every_format_has_the_same_parameters_and_input(name):
    text = tensorlet("show", DIGITS / name).out
    assert "30,762 (float32)" in text
    assert "float32[?,28,28,1]" in text


def test_signatures_and_checkpoint_as_json(tmp_path):
    facts = tensorlet("show", write_saved_model(tmp_path), "--json").json
    assert (facts["format"], facts["tags"]) == ("SavedModel", ["serve"])
    inputs = facts["signatures"]["serving_default"]["inputs"]
    assert inputs["value"].items() >= {"tensor": "x:0", "dtype": "float32"}.items()
    assert facts["checkpoint"]["a"] == {"dtype": "float32", "shape": []}
    assert (facts["ops"]["Mul"], facts["parameters"]) == (1, {"float32": 2})


def test_a_keras_model_has_a_layer_table():
    text = tensorlet("show", DIGITS / "digits.keras").out
    assert re.search(r"conv2 +Conv2D +\[\?,11,11,32\] +4,640", text)


def test_a_keras_model_with_a_custom_layer_has_one_too(tmp_path):
    def stored(name, width):
        config = {"shape": [None, width], "dtype": "float32", "keras_history": [name, 0, 0]}
        return [{"args": [{"class_name": "__keras_tensor__", "config": config}], "kwargs": {}}]

    own = keras_files.layer("Wobble", "own", ["first"])
    first, last = (
        keras_files.layer("Dense", name, [source], units=2, use_bias=False)
        for name, source in (("first", "x"), ("last", "own"))
    )
    weights = {
        "first": [np.ones((3, 2), "f")],
        "own": [np.ones(7, "f")],
        "last": [np.ones((5, 2), "f")],
    }
    for entry, shapes in (
        (last, (r"\?", r"\?")),
        ({**last, "inbound_nodes": stored("own", 5)}, (r"\[\?,5\]", r"\[\?,2\]")),
    ):
        layers = [keras_files.input_layer("x", 3), first, own, entry]
        config = keras_files.functional(layers, ["x"], ["last"])
        (tmp_path / "model.h5").write_bytes(keras_files.h5_bytes(config, weights))
        text = tensorlet("show", tmp_path / "model.h5").out
        rows = r"first +Dense +\[\?,2\] +6\s+own +Wobble +{} +7\s+last +Dense +{} +10"
        assert re.search(rows.format(*shapes), text)
        assert "23 (float32)" in text and "'own' (Wobble): it is a custom layer" in text


def test_a_checkpoint_without_a_graph(tmp_path):
    write_weights(tmp_path / "weights", a=[1.0, 2.0])
    assert re.search(r"a +float32\[2\]", tensorlet("show", tmp_path / "weights").out)


def test_quantisation_and_labels(tmp_path):
    model = lite_echo_model(tmp_path, "int8", (1, 2), labels=["a", "b"], scale=0.5, zero_point=3)
    assert "scale 0.5, zero point 3; 2 labels: a, b" in tensorlet("show", model).out
    assert tensorlet("show", model, "--json").json["quantization"] == "int8 activations"


def test_ops_that_cannot_run(tmp_path):
    graph_def = frozen_graph().as_graph_def()
    next(node for node in graph_def.node if node.name == "doubled").op = "AcmeDouble"
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    assert tensorlet("show", tmp_path / "m.pb", "--json").json["unsupported_ops"]["AcmeDouble"][
        "needed"
    ]
    done = tensorlet("check", tmp_path / "m.pb")
    assert done.status == 1
    assert "AcmeDouble  1  it is not one of TensorFlow's own ops" in done.out


def test_a_notebook_shows_the_signatures_as_text(tmp_path):
    page = tl.load(lite_echo_model(tmp_path, "float32", (1, 2), name=HOSTILE))._repr_html_()
    assert html.escape(HOSTILE) in page
    assert "float32[1,2]" in page


BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
VISIT = """<script>
const boxes = () => [...document.querySelectorAll(".box title")].map((x) => x.textContent).sort();
const click = (x) => x.dispatchEvent(new MouseEvent("click"));
const seen = {};
click(document.getElementById("fold"));
seen.folded = boxes();
seen.edges = document.querySelectorAll(".edge").length;
click(document.querySelector(".scope"));
seen.unfolded = boxes();
click(document.getElementById("fold"));
document.getElementById("search").value = "tanh";
document.getElementById("search").dispatchEvent(new Event("input"));
seen.marked = document.querySelector(".match title").textContent;
click(document.querySelector("#matches button"));
seen.selected = document.querySelector(".selected title").textContent;
seen.details = document.getElementById("details").textContent;
seen.images = document.images.length;
document.body.textContent = JSON.stringify(seen);
</script></body>"""


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")
def test_the_page_folds_and_searches_in_a_browser(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [2], name="x")
    squashed = output(graph, "Tanh", [output(graph, "Neg", [x], "block/flip")], "block/squash")
    graph.add_operation("Abs", [squashed], name="y")
    hostile = {"message": "</script><img src=x>"}
    graph.add_operation("CheckNumerics", [squashed], hostile, name="checked")
    page = tmp_path / "page.html"
    assert tensorlet("show", write_graph(tmp_path / "m.pb", graph), "--html", page).status == 0
    page.write_text(page.read_text("utf-8").replace("</body>", VISIT), "utf-8")

    command = [BROWSER, *OFFLINE.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))
    assert (seen["folded"], seen["edges"]) == (["block", "checked", "x", "y"], 3)
    assert seen["unfolded"] == ["block/flip", "block/squash", "checked", "x", "y"]
    assert (seen["marked"], seen["selected"]) == ("block", "block/squash")
    assert "block/flip:0float32[2]" in seen["details"]
    assert seen["images"] == 0
