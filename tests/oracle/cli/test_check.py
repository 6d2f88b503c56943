import json
import sys

import pytest

from tests.support.command_line import tensorlet
from tests.support.model_files import DIGITS


@pytest.mark.parametrize(
    ("name", "peer"), [("digits.tflite", "LiteRT"), ("saved_model", "TensorFlow")]
)
def test_the_example_agrees(name, peer):
    (run,) = tensorlet("check", DIGITS / name, "--against", sys.executable, "--json").json["runs"]
    assert run["comparisons"][1]["against"].startswith(peer)
    assert run["comparisons"][1]["seconds"] > 0


def test_without_a_tolerance_rounding_is_traced_to_a_convolution():
    arguments = "--against", sys.executable, "--tolerance", 0, "--json"
    (run,) = json.loads(tensorlet("check", DIGITS / "digits.tflite", *arguments).out)["runs"]
    assert run["comparisons"][1]["first_difference"].startswith("CONV_2D")
