import json
import re
import sys

import pytest

from tests.support.command_line import tensorlet
from tests.support.model_files import DIGITS


def test_the_example_agrees_with_litert():
    done = tensorlet("check", DIGITS / "digits.tflite", "--against", sys.executable, "--json")
    comparison = done.json["runs"][0]["comparisons"][1]
    assert comparison["against"].startswith("LiteRT")
    assert comparison["seconds"] > 0


@pytest.mark.parametrize("name", ["digits.tflite", "saved_model"])
def test_without_a_tolerance_rounding_is_traced_to_a_sum_of_products(name):
    arguments = "--against", sys.executable, "--tolerance", 0, "--json"
    (run,) = json.loads(tensorlet("check", DIGITS / name, *arguments).out)["runs"]
    # On some CPUs the convolutions agree to the bit, and a dense layer is the first to differ.
    assert re.search("['/](conv[12]|hidden)", run["comparisons"][1]["first_difference"])
