from collections import Counter

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.executable.policy import ANY_NODE, KNOBS
from tensorlet.runtime import tuning
from tensorlet.runtime.runtime import Runtime
from tests.support.command_line import tensorlet
from tests.support.engines import body_of, kernels_of, normal
from tests.support.model_files import DIGITS

IMAGES = [normal(1, 30, 30, 32)]


def network(x):
    for shape in (3, 3, 32, 64), (1, 1, 64, 200), (2, 2, 200, 64):
        x = tl.nn.relu(raw.Conv2D(x, normal(*shape) / 8, strides=[1] * 4, padding="SAME") - 1)
    return tl.matmul(x, normal(64, 200), name="last")


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_no_choice_changes_a_bit(precision):
    program = Runtime(threads=2, precision=precision).prepare(body_of(network, *IMAGES))
    for knob, values in KNOBS.items():
        for value in values:
            twin = program.with_choices({(ANY_NODE, knob): value})
            np.testing.assert_array_equal(twin.run(IMAGES), program.run(IMAGES))


def test_a_layer_takes_its_quickest_schedule(monkeypatch):
    def last_width(program):
        return kernels_of(program.plan_for(IMAGES))[-2].columns

    runtime = Runtime(threads=1)
    program = runtime.prepare(body_of(network, *IMAGES))
    node = program.plan_for(IMAGES).actions[0].region.table.labels[-1].first_node
    widths = {last_width(program.with_choices({(ANY_NODE, "panel vectors"): n})) for n in (2, 3)}
    wanted = min(widths - {last_width(program)})

    def times(programs, *_):
        return [Counter({node: 1 if last_width(x) == wanted else 2}) for x in programs]

    monkeypatch.setattr(tuning, "_times", times)
    assert tuning.tune(program, runtime.context, IMAGES) == 0.5
    assert last_width(program) == wanted


def test_the_command(monkeypatch):
    monkeypatch.setattr(tuning, "ROUND_SECONDS", 0)
    done = tensorlet("compile", DIGITS / "digits.tflite", "--tune")
    assert (done.status, "Tuning saves" in done.out) == (0, True)
