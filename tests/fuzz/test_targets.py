"""A few seeded cases of every fuzzer. `python -m fuzz` runs them for long."""

import os
import signal

import numpy as np
import pytest

resource = pytest.importorskip("resource", reason="guard pages need a POSIX system")

from fuzz.guards import guarded_empty  # noqa: E402
from fuzz.operators import check_op  # noqa: E402
from fuzz.targets import TARGETS  # noqa: E402

SEEDS = {
    "graphs": range(10),
    "disguises": range(10),
    "quantized": range(10),
    "lite-engines": range(0, 400, 20),
    "specials": range(0, 200, 10),
    "text": range(12),
    "interrupts": range(4),
    "extremes": range(0, 900, 30),
    "large": range(0, 900, 150),
    "hollow": range(0, 900, 30),
    "tflite": range(120),
    "graph-def": range(20),
    "saved-model": range(12),
    "checkpoint": range(30),
    "keras": range(15),
    "archive": range(30),
    "records": range(100),
    "examples": range(100),
    "media": range(300),
    "tokenizers": range(12),
    "sentencepiece": range(20),
    "forests": range(4),
}


@pytest.mark.parametrize("name", SEEDS)
def test_the_fuzzer_finds_nothing(name):
    for seed in SEEDS[name]:
        TARGETS[name](seed)


@pytest.mark.parametrize(
    "name",
    [
        "AdjustHue",
        "AsString",
        "Conv2D",
        "OptionalGetValue",
        "RaggedRange",
        "TensorListStack",
        "Tile",
    ],
)
def test_the_op_fuzzer_finds_nothing(name):
    for seed in range(3):
        check_op(name, seed)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("at_end", "index"), [(True, 5), (False, -1)])
def test_a_read_just_outside_a_guarded_array_is_caught(at_end, index):
    array = guarded_empty((5,), np.float32, at_end=at_end)
    child = os.fork()
    if child == 0:
        for fault in (signal.SIGSEGV, signal.SIGBUS):
            signal.signal(fault, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        np.lib.stride_tricks.as_strided(array, (2,), (4 * index,))[1].item()
        os._exit(0)
    assert -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (signal.SIGSEGV, signal.SIGBUS)
