"""The table of signatures agrees with TensorFlow's headers."""

import importlib.util
import re
import subprocess
from pathlib import Path

from tensorlet.capi.signatures import read_table

INCLUDE = Path(importlib.util.find_spec("tensorflow").origin).parent / "include"
WHOLE = ("c_api", "eager/c_api", "tf_buffer", "tf_datatype", "tf_status", "tf_tensor", "tf_tstring")
TABLE = read_table("tensorflow")


def test_no_function_is_missing():
    text = "".join((INCLUDE / f"tensorflow/c/{name}.h").read_text() for name in WHOLE)
    declared = set(re.findall(r"TF_CAPI_EXPORT\s[^;(]*?(TFE?_\w+)\(", text))
    assert len(declared) > 250
    assert declared - {signature.name for signature in TABLE.signatures} == set()


def test_declarations_agree(tmp_path):
    """A compiler refuses a second declaration of another type."""
    source = tmp_path / "both.cc"
    includes = [f'#include "{path}"' for path in TABLE.headers if (INCLUDE / path).exists()]
    text = "".join(TABLE.headers.values())
    callbacks = re.findall(r"typedef void \(\*.*", text)
    members = [f"static_assert({x} == {y});" for x, y in re.findall(r"(TF_\w+) = (\d+)", text)]
    declarations = [signature.declaration for signature in TABLE.signatures]
    source.write_text(
        "\n".join([*includes, *members, 'extern "C" {', *callbacks, *declarations, "}"])
    )
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-isystem{INCLUDE}", source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
