import json
import sys

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.cli.checking import peer_script, verdicts
from tensorlet.cli.checking.comparing import difference
from tensorlet.cli.checking.peer import Peer, PeerRun
from tensorlet.inputs.ports import Port, Quantization
from tests.support.command_line import tensorlet
from tests.support.model_files import DIGITS, frozen_graph, output, write_graph, write_saved_model


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(verdicts, "_TIMING_SECONDS", 0)


def test_the_example_passes():
    done = tensorlet("check", DIGITS / "digits.tflite", "--shape", "2,28,28,1")
    assert done.status == 0
    assert "probabilities  agrees" in done.out
    assert "made up -> float32[2,28,28,1]" in done.err


def test_a_lower_precision_is_reported_and_decides_nothing():
    arguments = "check", DIGITS / "digits.pb", "--precision", "int8"
    done = tensorlet(*arguments)
    assert (done.status, "In int8 a run takes" in done.out) == (0, True)
    (run,) = tensorlet(*arguments, "--json").json["runs"]
    assert run["trade"]["precision"] == "int8"
    assert list(run["trade"]["differences"]) == list(run["comparisons"][0]["outputs"])


def test_every_signature_runs_from_a_fresh_state(tmp_path):
    report = tensorlet("check", write_saved_model(tmp_path), "--json").json
    verdict_of = {run["signature"]: run["verdict"] for run in report["runs"]}
    assert verdict_of == {"serving_default": "passed", "grow": "passed"}


def test_unsuitable_made_up_inputs_decide_nothing(tmp_path):
    graph = tl.Graph()
    output(graph, "Reshape", [graph.placeholder(tl.float32, [None]), [7]])
    model = write_graph(tmp_path / "m.pb", graph)
    done = tensorlet("check", model)
    assert (done.status, "Undecided" in done.out, "try --shape" in done.out) == (1, True, True)
    assert tensorlet("check", model, "--shape", 7).status == 0


def test_the_first_node_that_differs_is_named(tmp_path, monkeypatch):
    def run_wrongly(self, entry, feed, inner=None):
        results = entry.opened.model.run(feed, outputs=list(inner or entry.outputs))
        return PeerRun("Other 1.0", {key: y + 1 for key, y in results.items()}, 0.001)

    monkeypatch.setattr(Peer, "run", run_wrongly)
    model = write_graph(tmp_path / "m.pb", frozen_graph())
    done = tensorlet("check", model, "--against", sys.executable, "--json")
    (run,) = json.loads(done.out)["runs"]
    assert (done.status, run["verdict"]) == (1, "failed")
    assert run["comparisons"][1]["first_difference"].startswith("Mul 'doubled:0'")


def test_a_missing_interpreter(tmp_path):
    done = tensorlet("check", DIGITS / "digits.pb", "--against", tmp_path / "python")
    assert "--against takes a Python interpreter" in done.error


@pytest.mark.parametrize(
    ("found", "wanted", "agrees"),
    [
        ([100.0, 0.005], [100.0, 0.0], True),
        ([1.0, 0.005], [1.0, 0.0], False),
        ([np.nan, 1.00001], [np.nan, 1.0], True),
        ([np.nan], [1.0], False),
        ([np.inf], [-np.inf], False),
        ([1.0], [[1.0]], False),
        (np.uint8([4]), np.uint8([5]), True),
        (np.uint8([0]), np.uint8([255]), False),
    ],
)
def test_what_counts_as_agreement(found, wanted, agrees):
    port = Port("y", "y", tl.uint8, None, (), quantization=Quantization(1, 0))
    assert difference(np.array(found), np.array(wanted), 1e-4, port).agrees is agrees


def test_strings_reach_the_other_python_whole(tmp_path):
    peer_script.save_arrays(tmp_path / "a.npz", [np.array([[b"a\0", b""]], object), None, b"\xff"])
    matrix, absent, scalar = peer_script.load_arrays(tmp_path / "a.npz")
    assert (matrix.tolist(), absent, scalar.item()) == ([[b"a\0", b""]], None, b"\xff")
