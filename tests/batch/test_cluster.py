import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.batch import faults, results, run_batch, write_line

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="needs the ray extra")

# Every Python process imports this, the workers too.
DYING = """
import os, pathlib
replace = pathlib.Path.replace
def replace_or_die(path, target):
    mark = target.parent.parent / "died"
    if target.stem == "part-000003" or (target.stem == "part-000001" and not mark.exists()):
        mark.touch()
        os._exit(1)
    return replace(path, target)
pathlib.Path.replace = replace_or_die
"""


def test_ray_gives_what_one_process_does(tmp_path):
    (tmp_path / "a.csv").write_text("x\n" + "".join(f"{x or 'bad'}\n" for x in range(100)))
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "a.csv", "--part-rows", "16"]
    assert run_batch(*arguments, tmp_path / "here") == 0
    command = [sys.executable, "-m", "tensorlet", "batch", *arguments, tmp_path / "there"]
    subprocess.run([*command, "--ray", "local", "--workers", "2"], check=True, timeout=300)
    assert results(tmp_path / "there") == results(tmp_path / "here")
    assert faults(tmp_path / "there") == faults(tmp_path / "here") != []


def test_a_part_that_keeps_killing_its_worker_ends_the_job(tmp_path):
    (tmp_path / "a.csv").write_text("x\n" + "1\n" * 10)
    (tmp_path / "sitecustomize.py").write_text(DYING)
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "a.csv", tmp_path / "out"]
    command = [sys.executable, "-m", "tensorlet", "batch", *arguments, "--part-rows", "2"]
    done = subprocess.run(
        [*command, "--ray", "local", "--workers", "1"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 1
    assert f"part-000003 (rows 7 to 8 of {tmp_path / 'a.csv'}) has ended 3 workers" in done.stderr
    assert len(results(tmp_path / "out")["x"]) == 6
