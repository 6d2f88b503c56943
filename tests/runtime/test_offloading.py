import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.runtime.devices import CPU
from tests.support.command_line import tensorlet
from tests.support.devices import DEVICE, on_device, uploads, xla_calls
from tests.support.engines import normal
from tests.support.ops import assert_close

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def feeds_for(model):
    ((key, spec),) = model.inputs.items()
    return {key: normal(1, *spec.shape.as_list()[1:])}


def only(results):
    (result,) = results.values()
    return result


def test_a_model_is_one_call_and_the_caller_owns_its_results():
    model = tl.load(DIGITS / "digits.tflite", device=DEVICE)
    feeds = feeds_for(model)
    with xla_calls() as calls:
        result = only(model.run(feeds))
    assert (len(calls), model.device) == (1, DEVICE)
    assert type(result) is np.ndarray and result.flags.writeable
    assert_close(
        result, only(tl.load(DIGITS / "digits.tflite", engine="reference").run(feeds)), 1e-4
    )


def test_weights_move_once_per_version():
    model, reference = (tl.load(DIGITS / "saved_model", device=name) for name in (DEVICE, CPU))
    feeds = feeds_for(model)
    model.run(feeds)
    with uploads() as moved:
        model.run(feeds)
        assert not moved
        for each in (model, reference):
            variable = list(each.variables.values())[-1]
            variable.assign(variable.numpy() * 2)
        result = only(model.run(feeds))
    assert len(moved) == 1
    assert_close(result, only(reference.run(feeds)), 1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_pickles_with_its_device_and_survives_a_fork():
    model = pickle.loads(pickle.dumps(tl.load(DIGITS / "digits.pb", device=DEVICE)))
    feeds = feeds_for(model)
    expected = only(model.run(feeds))
    assert model.device == DEVICE
    if not (child := os.fork()):
        status = 1
        try:
            status = int(not np.allclose(only(model.run(feeds)), expected, atol=1e-4))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_strings_and_assertions_run_on_the_host_between_regions():
    graph = tl.Graph()
    text = graph.placeholder(tl.string, [None])
    squares = tl.square(tl.raw_ops.StringToNumber(text))
    check = tl.raw_ops.Assert(tl.reduce_max(squares) < 10, [squares])
    result = tl.raw_ops.AsString(tl.cast(squares, tl.int64))
    session = tl.Session(graph, device=DEVICE)
    with xla_calls() as calls:
        assert session.run(result, {text: ["2", "3"]}, targets=check).tolist() == [b"4", b"9"]
    assert len(calls) == 1
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"assertion failed: \[4.0 16.0"):
        session.run(result, {text: ["2", "4"]}, targets=check)


def test_nodes_choose_the_device_unless_the_session_does():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [2])
    with tl.device(DEVICE):
        placed = x * 2
    with tl.device("CPU:0"):
        pinned = placed + 1
    with tl.device("/device:GPU:99"):
        absent = x - 1
    for fetch, device, count, expected in [
        (pinned * 3, None, 2, [9, 15]),
        (pinned * 3, DEVICE, 1, [9, 15]),
        (placed, CPU, 0, [2, 4]),
        (absent, None, 0, [0, 1]),
    ]:
        with xla_calls() as calls:
            assert tl.Session(graph, device=device).run(fetch, {x: [1, 2]}).tolist() == expected
        assert len(calls) == count


def test_the_memory_limit_holds():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [100])
    session = tl.Session(graph, device=DEVICE, max_memory=1000)
    with pytest.raises(tl.errors.ResourceExhaustedError):
        session.run(tl.reduce_sum(x[:, None] * x), {x: normal(100)})


def test_wide_types_stay_wide_and_jax_keeps_its_settings():
    import jax

    before = dict(jax.config.values)
    arrays = [np.array([2**53 + 1]), np.array([1 + 2.0**-40])]
    whole, real = on_device(lambda i, x: [i + 2, x * 2], *arrays).run(arrays)
    assert (whole.tolist(), real.tolist()) == ([2**53 + 3], [2 + 2.0**-39])
    assert jax.config.values == before
    assert jax.numpy.ones(1).dtype == np.float32


def test_products_keep_all_of_float32_unless_the_user_asks_for_less():
    import jax

    x = normal(4, 4)
    region = on_device(lambda x: x @ x, x).plan_for([x]).actions[0].region
    assert "HIGHEST" in region._call.lower(x).as_text()
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in region._call.lower(x).as_text()


def test_the_cpu_needs_no_jax_and_a_missing_jax_is_named():
    script = f"""
import sys, tensorlet as tl
tl.load({str(DIGITS / "digits.pb")!r})
(tl.constant(1.0) + 1).to("CPU:0")
assert "jax" not in sys.modules
sys.modules["jax"] = None
assert [device.type for device in tl.list_devices()] == ["CPU"]
tl.constant(1).to("XLA_CPU:0")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'tensorlet[xla]'" in done.stderr.splitlines()[-1]


def test_the_command_line_takes_a_device():
    with xla_calls() as calls:
        done = tensorlet(
            "run", DIGITS / "digits.pb", "-i", DIGITS / "eight.png", "--top", 1, "--device", DEVICE
        )
    assert calls and done.out.splitlines()[1].split()[0] == "8"
