"""Several targets in one library, and libraries for other CPUs."""

import shutil

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.executable.target import TARGETS, runnable_targets
from tests.support.emulation import LIBCS, emulate
from tests.support.libraries import compile_library, exported, loads_libraries, normal
from tests.support.model_files import DIGITS, frozen_graph

pytestmark = loads_libraries


def emulates(architecture):
    is_there = shutil.which(f"qemu-{architecture}") and LIBCS[architecture].exists()
    return pytest.mark.skipif(not is_there, reason=f"needs qemu and libc for {architecture}")


def test_a_library_finds_the_targets_that_tensorlet_does(tmp_path):
    widest = next(iter(runnable_targets().values()))
    names = [name for name, x in TARGETS.items() if x.architecture == widest.architecture]
    library = exported(frozen_graph(), tmp_path, "--target", ",".join(names), "--shape", 2)
    assert library.Context().target == widest.name
    for name in names:
        if name in runnable_targets():
            context = library.Context(target=name)
            assert (context.target, context.run({"x": [1, 3]})["y:0"].tolist()) == (name, [3, 7])
        else:
            with pytest.raises(library.Error, match=f"does not run {name}"):
                library.Context(target=name)


@emulates("x86_64")
def test_older_x86_cpus_choose_what_they_run(tmp_path):
    options = "--target", "sse4", "--target", "avx512", "--target", "avx2", "--shape", 64
    assert compile_library(frozen_graph(), tmp_path, *options).status == 0
    x = normal(64)
    for cpu, wanted in ("Nehalem", "sse4"), ("SandyBridge", "sse4"), ("Haswell", "avx2"):
        status, target, y = emulate(tmp_path / "out", "x86_64", cpu, x, x)
        assert (status, target) == (0, wanted)
        np.testing.assert_array_equal(y, 2 * x + 1)
    assert emulate(tmp_path / "out", "x86_64", "core2duo", x, x)[0] == 14


@emulates("aarch64")
def test_a_network_runs_on_arm(tmp_path):
    options = "--target", "neon,neondot", "--threads", 2, "--shape", "2..9,28,28,1"
    assert compile_library(DIGITS / "digits.pb", tmp_path, *options).status == 0
    x = normal(5, 28, 28, 1)
    (wanted,) = tl.load(DIGITS / "digits.pb", engine="reference").run({"image": x}).values()
    for cpu, name in ("cortex-a53", "neon"), ("cortex-a76", "neondot"):
        status, target, y = emulate(tmp_path / "out", "aarch64", cpu, x, wanted)
        assert (status, target) == (0, name)
        np.testing.assert_allclose(y, wanted, atol=1e-5)
