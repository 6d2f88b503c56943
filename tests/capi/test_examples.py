"""The C examples of the docs give the model's numbers."""

import re
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tests.support import c_programs

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/c-api.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```c\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=["tensorflow", "lite"])
def test_an_example_runs(prefix, tmp_path, example):
    (tmp_path / "main.c").write_text(example)
    flags = c_programs.flags_for(prefix, "tensorflow", "tensorflowlite_c")
    program = c_programs.compile_c(tmp_path / "main", tmp_path / "main.c", *flags)
    done = c_programs.run(program, libraries=prefix / "lib", folder=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    model = tl.load(ROOT / "examples/digits/saved_model", engine="reference")
    wanted = model.run({"image": np.zeros((1, 28, 28, 1), np.float32)})["probabilities"]
    np.testing.assert_allclose(np.float32(done.stdout.split()), wanted[0], atol=2e-6)
