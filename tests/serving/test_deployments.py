"""The server under the flags, files and variables of TensorFlow Serving's deployments."""

import grpc
import pytest

import tensorlet as tl
from tensorlet.serving import config, messages
from tests.serving.test_grpc_api import call
from tests.serving.test_server import PREDICT, free_ports
from tests.support.serving import Server, write_model

ANSWER = 200, {"predictions": [3.0]}


def written(path, text):
    path.write_text(text)
    return path


def reload(server, **models):
    listed = [{"name": name, "base_path": str(path)} for name, path in models.items()]
    request = messages.ReloadConfigRequest(config={"model_config_list": {"config": listed}})
    return call(server, "HandleReloadConfigRequest", request, messages.ReloadConfigResponse)


def preflight(server):
    connection = server.connect()
    headers = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
    connection.request("OPTIONS", PREDICT, headers=headers)
    allowed = connection.getresponse().headers["Access-Control-Allow-Origin"]
    connection.close()
    return allowed


def test_a_docker_deployment(tmp_path, monkeypatch):
    write_model(tmp_path / "m" / "1")
    monkeypatch.setenv("MODEL_NAME", "m")
    monkeypatch.setenv("MODEL_BASE_PATH", str(tmp_path))
    batching = written(tmp_path / "b", "max_batch_size { value: 4 } num_batch_threads { value: 2 }")
    monitoring = written(tmp_path / "p", 'prometheus_config { enable: true, path: "/stats" }')
    rest, port = free_ports(2)
    flags = [f"--rest_api_port={rest}", f"--port={port}", "--rest_api_timeout_in_ms=0"]
    flags += ["--enable_batching", f"--batching_parameters_file={batching}"]
    flags += [f"--monitoring_config_file={monitoring}", "--rest_api_enable_cors_support=true"]
    flags += ["--tensorflow_intra_op_parallelism=1", "--tensorflow_inter_op_parallelism=2"]
    with Server(*flags, "--enable_grpc_healthcheck_service=true") as server:
        assert server.fetch(PREDICT, {"instances": [2]}) == ANSWER
        assert server.fetch(PREDICT, {"inputs": {"x": [2], "id": 7}}) == (200, {"outputs": [3.0]})
        page = server.fetch("/stats")[1]
        assert 'request_latency_count{model_name="m",API="predict",entrypoint="REST"} 2' in page
        assert 'runtime_latency_count{model_name="m",API="Predict",runtime="TF1"} 2' in page
        assert preflight(server) == "*"
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            check = channel.unary_unary("/grpc.health.v1.Health/Check")
            assert check(b"", timeout=60) == b"\x08\x01"
            with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                check(b"\x0a\x01x", timeout=60)


def test_a_server_that_starts_empty_gets_its_models_from_a_client(tmp_path):
    empty = written(tmp_path / "models.config", "model_config_list {}")
    rest, port = free_ports(2)
    flags = [f"--model_config_file={empty}", f"--rest_api_port={rest}", f"--port={port}"]
    with Server(*flags, "--allow-reload") as server:
        assert server.fetch(PREDICT, {"instances": [2]})[0] == 404
        assert not reload(server, m=write_model(tmp_path / "m")).status.error_code
        assert server.fetch(PREDICT, {"instances": [2]}) == ANSWER
        with pytest.raises(grpc.RpcError, match="'absent'"):
            reload(server, m=tmp_path / "m", absent=tmp_path / "absent")
        assert server.fetch(PREDICT, {"instances": [2]}) == ANSWER


def test_reloads_and_other_origins_are_off_by_default(server):
    assert preflight(server) is None
    with pytest.raises(grpc.RpcError, match="--allow-reload"):
        reload(server)


def test_the_files(tmp_path):
    path = written(tmp_path / "f", "max_batch_size { value: 8 } batch_timeout_micros { value: 0 }")
    settings = config.with_batching_file(config.Settings(max_batch=32), path)
    assert (settings.max_batch, settings.batch_wait) == (8, 0)
    with pytest.raises(tl.errors.InvalidArgumentError, match="--enable_batching"):
        config.with_batching_file(config.Settings(), path)
    logged = "name: 'm' base_path: 'p' logging_config { sampling_config { sampling_rate: 1 } }"
    (model,) = config.read_config_file(
        written(path, f"model_config_list {{ config {{ {logged} }} }}")
    )
    assert model.asks_for_logs
    with pytest.raises(tl.errors.InvalidArgumentError, match="no model_config_list"):
        config.read_config_file(written(path, ""))
