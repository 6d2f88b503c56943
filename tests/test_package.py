import subprocess
import sys

import tensorlet as tl
from scripts import build_op_index, build_op_table
from tensorlet.core import registry


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stdout.split()}


def test_import_loads_nothing_heavy():
    heavy = {
        "llvmlite",
        "google",
        "ml_dtypes",
        "PIL",
        "h5py",
        "rich",
        "click",
        "re2",
        "flatbuffers",
    }
    assert not heavy & modules_after("import tensorlet as tl; tl.float32; tl.errors.Error")


def test_every_public_name_resolves():
    assert all(getattr(tl, name) is not None for name in tl.__all__)


def test_the_op_index_is_current():
    assert registry.INDEX_FILE.read_text("utf-8") == build_op_index.render(), (
        "run scripts/build_op_index.py"
    )


def test_the_table_of_ops_is_current():
    assert build_op_table.PAGE.read_text("utf-8") == build_op_table.render(), (
        "run scripts/build_op_table.py"
    )


def test_at_least_750_ops_run():
    assert len(tl.supported_ops()) >= 750
