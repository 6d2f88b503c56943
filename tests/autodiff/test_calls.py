"""Loaded models as differentiable functions, and fine-tuning."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tests.support import model_files
from tests.support.ops import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"
DIGITS = EXAMPLES / "digits"
IMAGES = np.load(DIGITS / "samples.npz")["images"][:2].astype(np.float32) / 255


def input_gradient(model):
    def score(images):
        (probabilities,) = model(images).values()
        return tl.math.log(probabilities[:, 3])

    return tl.grad(score)


@pytest.mark.parametrize("name", ["digits.pb", "digits.tflite", "saved_model"])
def test_every_format_gives_the_same_input_gradient(name):
    # Noise breaks the ties between a pool's inputs on the black background.
    images = IMAGES + np.random.default_rng(0).normal(0, 0.05, IMAGES.shape).astype(np.float32)
    model = tl.load(DIGITS / name, engine="reference")
    gradient = input_gradient(model)(images).numpy()
    direction, step = gradient / np.linalg.norm(gradient), 1e-2
    up, down = (next(iter(model(images + h * direction).values())) for h in (step, -step))
    slope = np.log(up[:, 3] / down[:, 3]).sum() / (2 * step)
    assert_close(slope, np.linalg.norm(gradient), 2e-2)
    assert_close(tl.function(input_gradient(model))(images).numpy(), gradient, 1e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, tl.function], ids=["eager", "traced"])
def test_a_line_is_tuned_saved_and_loaded(tmp_path, wrap):
    model_files.write_saved_model(tmp_path / "before")
    model = tl.load(tmp_path / "before")
    variables, optimizer = list(model.variables.values()), tl.optimizers.SGD(0.3, momentum=0.3)
    x = np.float32([-1, 0, 1])
    assert_close(model(x)["result"].numpy(), 0.5 * x + 2)

    @wrap
    def step():
        with tl.GradientTape() as tape:
            tape.watch(variables)
            loss = tl.reduce_mean(tl.square(model(x)["result"] - (3 * x - 1)))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))

    for _ in range(40):
        step()
    model.save(tmp_path / "after")
    for tuned in (model, tl.load(tmp_path / "after")):
        assert_close(tuned.run({"value": x * 2})["result"], 6 * x - 1)


def test_a_model_does_not_gain_rights_to_files_in_a_trace(tmp_path):
    path = tl.Graph().placeholder(tl.string, [], name="path")
    tl.io.read_file(path, name="contents")
    data = path.graph.as_graph_def().SerializeToString()
    (tmp_path / "note").write_bytes(b"text")
    name = tl.constant(str(tmp_path / "note"))
    with pytest.raises(tl.errors.PermissionDeniedError, match="allow_files"):
        tl.function(tl.load(data).__call__)(name)
    (contents,) = tl.function(tl.load(data, allow_files=True).__call__)(name).values()
    assert contents.item() == b"text"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_fine_tuning_example(tmp_path, monkeypatch, capsys):
    run_example(monkeypatch, "fine_tune.py", "--epochs", 4, "--output", tmp_path / "tuned")
    samples = np.load(DIGITS / "samples.npz")
    inverted, labels = 1 - samples["images"][-100:] / np.float32(255), samples["labels"][-100:]
    before, after = (
        np.mean(tl.load(path).run({"image": inverted})["probabilities"].argmax(1) == labels)
        for path in (DIGITS / "saved_model", tmp_path / "tuned")
    )
    assert before < 0.7 < 0.85 < after
    assert "after" in capsys.readouterr().out


def test_the_saliency_example(tmp_path, monkeypatch, capsys):
    run_example(monkeypatch, "saliency.py", "--output", tmp_path / "map.png")
    assert "reads 8" in capsys.readouterr().out
    image = tl.io.decode_png(tl.io.read_file(tmp_path / "map.png")).numpy()
    assert image.shape == (280, 560, 3)
    assert image[:, 280:].std() > 10
