import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.batch import faults, results, run_batch, write_line


@pytest.mark.skipif(find_spec("ray") is None, reason="needs the ray extra")
def test_ray_gives_what_one_process_does(tmp_path):
    (tmp_path / "a.csv").write_text("x\n" + "".join(f"{x or 'bad'}\n" for x in range(100)))
    arguments = [write_line(tmp_path / "m.pb"), tmp_path / "a.csv", "--part-rows", "16"]
    assert run_batch(*arguments, tmp_path / "here") == 0
    command = [sys.executable, "-m", "tensorlet", "batch", *arguments, tmp_path / "there"]
    subprocess.run([*command, "--ray", "local", "--workers", "2"], check=True, timeout=300)
    assert results(tmp_path / "there") == results(tmp_path / "here")
    assert faults(tmp_path / "there") == faults(tmp_path / "here") != []
