import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.tensor_proto import encode_tensor
from tensorlet.serving import json_requests, messages, repository, warmup
from tensorlet.serving import servable as servable_module
from tensorlet.serving.config import ModelConfig, Settings, read_config_file
from tensorlet.serving.servable import Job
from tests.passes.test_frames import count_to
from tests.support.model_files import DIGITS, frozen_graph, write_graph, write_saved_model
from tests.support.serving import write_running_sum


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(repository, "_SETTLING_SECONDS", 0)


def started(*configs):
    models = repository.Repository(Settings())
    models.start(configs)
    return models


def slope(models, **spec):
    model = models.find(messages.ModelSpec(name="m", **spec)).model
    return model.run({"value": [1.0]})["result"].item() - 2


def states(models):
    versions = models.status(messages.ModelSpec(name="m")).model_version_status
    return [(x.version, x.State.Name(x.state), bool(x.status.error_code)) for x in versions]


def test_versions_come_break_mend_and_go(tmp_path):
    write_saved_model(tmp_path / "9", a=1.0)
    models = started(ModelConfig("m", tmp_path))
    (write_saved_model(tmp_path / "10", a=2.0) / "variables/variables.index").unlink()
    models.refresh()
    assert slope(models) == 1
    assert states(models) == [(10, "END", True), (9, "AVAILABLE", False)]

    write_saved_model(tmp_path / "10", a=2.0)
    models.refresh()
    assert slope(models) == 2
    assert states(models) == [(10, "AVAILABLE", False), (9, "END", False)]

    shutil.rmtree(tmp_path / "10")
    models.refresh()
    assert slope(models) == 1

    shutil.rmtree(tmp_path / "9")
    write_saved_model(tmp_path / "unfinished", a=5.0)
    models.refresh()
    assert slope(models) == 1


def test_a_start_needs_one_version_that_works(tmp_path):
    (tmp_path / "2").mkdir()
    with pytest.raises(tl.errors.NotFoundError, match="It is empty"):
        started(ModelConfig("m", tmp_path))
    write_saved_model(tmp_path / "1", a=1.0)
    assert slope(started(ModelConfig("m", tmp_path))) == 1


def test_a_version_with_an_op_that_cannot_run_is_broken(tmp_path):
    definition = frozen_graph().as_graph_def()
    definition.node.add(name="z", op="Unheard", input=["y"])
    definition.node.add(name="out", op="Identity", input=["z"]).attr["T"].type = 1
    (tmp_path / "m.pb").write_bytes(definition.SerializeToString())
    with pytest.raises(tl.errors.UnimplementedError, match="Unheard"):
        started(ModelConfig("m", tmp_path / "m.pb"))


def test_recorded_requests_must_succeed(tmp_path):
    records = write_saved_model(tmp_path / "1") / warmup.RECORDED_REQUESTS
    records.parent.mkdir()

    def record(key):
        request = {"inputs": {key: encode_tensor(np.float32([1]), tl.float32)}}
        with tl.io.TFRecordWriter(records) as writer:
            writer.write(
                messages.PredictionLog(predict_log={"request": request}).SerializeToString()
            )

    record("value")
    assert slope(started(ModelConfig("m", tmp_path))) == 0.5
    record("other")
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"record 0: .* no input 'other'"):
        started(ModelConfig("m", tmp_path))


def test_policies_and_labels_follow_the_configuration(tmp_path):
    for version in 1, 2, 3:
        write_saved_model(tmp_path / str(version), a=float(version))

    def configuration(rest):
        text = f"model_config_list {{ config {{ name: 'm' base_path: {str(tmp_path)!r} {rest} }} }}"
        (tmp_path / "models.config").write_text(text)
        return read_config_file(tmp_path / "models.config")

    models = started(*configuration("model_version_policy { latest { num_versions: 2 } }"))
    assert [servable.version for servable in models.servables()] == [3, 2]
    models.configure(
        configuration(
            "model_version_policy { specific { versions: [1, 2] } }"
            " version_labels { key: 'stable' value: 1 }"
        )
    )
    assert (slope(models), slope(models, version_label="stable")) == (2, 1)
    models.configure(configuration("model_version_policy { all {} }"))
    assert len(models.servables()) == 3
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"models\.config: .*line 1"):
        configuration("colour: 1")


@pytest.mark.parametrize("name", ["saved_model", "digits.pb", "digits.tflite"])
def test_every_format_has_a_described_default_signature(name):
    servable = started(ModelConfig("m", DIGITS / name)).find(messages.ModelSpec(name="m"))
    (info,) = servable.signature_defs.signature_def["serving_default"].inputs.values()
    assert [dim.size for dim in info.tensor_shape.dim] == [-1, 28, 28, 1]
    assert servable.endpoint("").takes_batches


def test_tensor_names_need_no_index(tmp_path):
    models = started(ModelConfig("m", write_graph(tmp_path / "m.pb", frozen_graph())))
    for body in b'{"inputs": {"x": [1]}}', b'{"inputs": {"x:0": [1]}}':
        job = json_requests.predict(models.servables()[0], body)
        assert job.answer(deadline=1e18) == b'{"outputs":[3.0]}'


@pytest.mark.parametrize(("inputs", "key", "wanted"), [([], "x:0", 9), (["double"], "double", 5)])
def test_chosen_tensors_of_a_training_graph_are_served(tmp_path, inputs, key, wanted):
    graph = tl.Graph()
    x, labels = (graph.placeholder(tl.float32, [None], name=name) for name in ("x", "labels"))
    scores = tl.add(tl.multiply(x, 2, name="double"), 1, name="scores")
    tl.square(scores - labels, name="loss")
    models = repository.Repository(Settings(inputs=inputs, outputs=["scores"]))
    models.start([ModelConfig("m", write_graph(tmp_path / "m.pb", graph))])
    (servable,) = models.servables()
    described = servable.signature_defs.signature_def["serving_default"]
    assert (list(described.inputs), list(described.outputs)) == ([key], ["scores"])
    reply = json_requests.predict(servable, b'{"instances": [4]}').answer(time.monotonic() + 60)
    assert json.loads(reply) == {"predictions": [wanted]}


def test_a_model_with_a_tensorflow_1_loop_is_batched(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None], name="x")
    with graph.as_default():
        count = count_to(tl.constant(3.0), "frame", tl.constant(0.0), tl.constant(1.0))
        tl.add(x, count, name="y")
    models = started(ModelConfig("m", write_graph(tmp_path / "m.pb", graph)))
    assert models.servables()[0].endpoint("").takes_batches


def answer(models, **body):
    job = json_requests.predict(models.servables()[0], json.dumps(body).encode())
    return json.loads(job.answer(time.monotonic() + 60))["outputs"]


def test_no_request_sees_the_state_of_another(tmp_path):
    models = started(ModelConfig("m", write_running_sum(tmp_path / "m.h5")))
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda x: answer(models, inputs=[[[x]]]), range(200)))
    assert sums == [[[x]] for x in range(200)]


def test_state_is_kept_on_request(tmp_path):
    models = repository.Repository(Settings(keeps_state=True))
    models.start([ModelConfig("m", write_running_sum(tmp_path / "m.h5"))])
    assert [answer(models, inputs=[[[x]]]) for x in (1, 2, 4)] == [[[1]], [[3]], [[7]]]


def test_a_saved_models_updates_last(tmp_path):
    models = started(ModelConfig("m", write_saved_model(tmp_path)))
    assert [answer(models, signature_name="grow", inputs={}) for _ in range(2)] == [1.5, 2.5]


@pytest.mark.parametrize(("version", "specific"), [(3, {1, 3}), (9, {1, 9}), (1, {2}), (2, {1})])
def test_a_label_needs_an_available_version(tmp_path, version, specific):
    for number in 1, 2:
        write_saved_model(tmp_path / str(number), a=float(number))
    (tmp_path / "3").mkdir()
    models = started(ModelConfig("m", tmp_path, None, frozenset({1}), {"stable": 1}))
    for _ in range(2):
        with pytest.raises(tl.errors.FailedPreconditionError, match=f"label to version {version}"):
            models.configure(
                [ModelConfig("m", tmp_path, None, frozenset(specific), {"stable": version})]
            )
        models.refresh()
        assert (slope(models), slope(models, version_label="stable")) == (1, 1)


def test_only_one_short_native_call_counts_as_quick(tmp_path, monkeypatch):
    monkeypatch.setattr(servable_module, "QUICK_SECONDS", 60)

    def is_quick_after_a_run(finish):
        graph = tl.Graph()
        finish(graph.placeholder(tl.float32, [None, 64], name="x") @ np.eye(64, dtype=np.float32))
        model = tl.load(graph.as_graph_def().SerializeToString())
        endpoint = servable_module.Servable("m", 1, model).endpoint("")
        (key,) = endpoint.signature.inputs
        job, other = (Job(endpoint, {key: np.ones([n, 64], "f")}, dict) for n in (1, 2))
        assert not job.is_quick
        job.results(time.monotonic() + 60)
        assert not other.is_quick
        return job.is_quick

    assert is_quick_after_a_run(tl.math.tanh)
    assert not is_quick_after_a_run(lambda y: tl.range(tl.cast(y[0, 0], tl.int32)))
