"""The ops of TensorFlow Text, Decision Forests, Addons and `tf.data` give their results."""

import shutil
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tests.support.add_ons import assert_gives, load, path_of, recorded_runs
from tests.support.ops import run_op

RUNS = {
    (library, *key): runs
    for library in ("text", "forests", "addons", "datasets")
    for key, runs in recorded_runs(library).items()
}


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(("library", "name", "signature"), RUNS)
def test_recorded_results(library, name, signature, engine):
    model = load(library, name, engine)
    for inputs, expected in RUNS[library, name, signature]:
        assert_gives(model, signature, inputs, expected)


def test_the_unigram_operator_runs_under_its_older_name():
    def stored(name):
        return len(name).to_bytes(4, "little") + name + b"\0"

    new, old = stored(b"TFText>FastSentencepieceTokenize"), stored(b"TFSentencepieceTokenizeOp")
    content = path_of("text", "operators.tflite").read_bytes()
    assert new in content
    model = tl.load(content.replace(new, old.ljust(len(new), b"\0")))
    assert_gives(model, "unigram", *RUNS["text", "operators.tflite", "unigram"][0])


@pytest.mark.parametrize(
    ("ending", "damage", "words"),
    [
        ("00001", lambda data: data[:-3], "cut off"),
        ("00001", lambda data: b"XX" + data[2:], "no header"),
        ("00001", lambda data: data[:8], "do not make up 3 trees"),
        ("data_spec.pb", lambda data: data[:-1], "data_spec file is damaged"),
    ],
)
def test_a_damaged_forest_is_named(tmp_path, ending, damage, words):
    folder = shutil.copytree(path_of("forests", "logit"), tmp_path / "model")
    for file in (folder / "assets").glob(f"*{ending}"):
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(tl.errors.DataLossError, match=f"decision forest in .*{words}"):
        tl.load(folder)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("FastWordpieceTokenizeWithOffsets", [[b"a"], np.full(40, 255, np.uint8)]),
        ("FastBertNormalize", [[b"a"], np.zeros(3, np.uint8)]),
    ],
)
def test_a_damaged_tokenizer_is_named(name, inputs):
    with pytest.raises(tl.errors.DataLossError, match="the tokenizer's model"):
        run_op(name, *inputs)


@pytest.mark.parametrize(
    ("library", "name", "signature"), [("text", "bpe", "ids"), ("forests", "logit", "predict")]
)
def test_a_missing_extra_is_named(library, name, signature):
    inputs, _ = RUNS[library, name, signature][0]
    with (
        mock.patch("tensorlet.core.extras.find_spec", return_value=None),
        pytest.raises(tl.errors.FailedPreconditionError, match=rf"tensorlet\[{library}\]"),
    ):
        tl.load(path_of(library, name)).run(inputs, signature=signature)
