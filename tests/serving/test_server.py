import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorlet as tl
from tensorlet.core.extras import require_extra
from tests.support.serving import Server, wait_until, write_model

PREDICT = "/v1/models/m:predict"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [item.getsockname()[1] for item in sockets]
    for item in sockets:
        item.close()
    return ports


def test_a_swap_under_tensorflow_servings_flags_fails_no_request(tmp_path):
    write_model(tmp_path / "1")
    rest, grpc = free_ports(2)
    flags = ["--model_name=m", f"--model_base_path={tmp_path}", "--enable_batching=true"]
    with Server(*flags, f"--rest_api_port={rest}", f"--port={grpc}", "--poll=0.05") as server:
        assert server.ports == {"REST": rest, "gRPC": grpc}
        write_model(tmp_path / "2", a=1.0)
        replies = []

        def is_swapped():
            replies.append(server.fetch(PREDICT, {"instances": [2]}))
            return replies[-1] != (200, {"predictions": [3.0]})

        wait_until(is_swapped)
        assert replies[-1] == (200, {"predictions": [4.0]})


def test_a_batch_gives_each_its_own_reply_or_error(tmp_path):
    arguments = ["--name", "m", "--port", 0, "--batch", "--batch-wait", 300]
    with Server(write_model(tmp_path), *arguments) as server, ThreadPoolExecutor(20) as pool:

        def ask(signature, inputs):
            return pool.submit(
                server.fetch, PREDICT, {"signature_name": signature, "inputs": inputs}
            )

        plain = [ask("", [2 * x] * x) for x in range(1, 5)]
        rows = [ask("rows", [0]) for _ in range(4)]
        totals = [ask("total", [x, x]) for x in range(4)]
        picks = [ask("two", {"x": [0], "ids": [index]}) for index in (0, 5, 2)]
        assert [x.result()[1]["outputs"] for x in plain] == [[x + 2] * x for x in range(1, 5)]
        assert max(x.result()[1]["outputs"][0] for x in rows) > 1
        assert [x.result()[1]["outputs"] for x in totals] == [0, 2, 4, 6]
        assert [x.result()[0] for x in picks] == [200, 400, 200]


def test_the_queue_the_deadline_and_a_clean_stop(tmp_path):
    arguments = ["--name", "m", "--port", 0, "--max-queue", 1, "--timeout", 1.5]
    with Server(write_model(tmp_path), *arguments) as server:
        status, reply = server.fetch(PREDICT, {"signature_name": "spin", "inputs": 2**62})
        assert (status, reply) == (504, {"error": "the request passed its deadline of 1.5 s"})

        body = b'{"instances": [2]}'
        slow = server.connect()
        slow.request("POST", PREDICT, body[:5], {"Content-Length": str(len(body))})
        wait_until(lambda: "tensorlet_queue_length 1" in server.fetch("/metrics")[1])
        assert server.fetch(PREDICT, body)[0] == 503

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.ports["REST"])) != 0

        server.process.send_signal(signal.SIGTERM)
        wait_until(is_closed)
        slow.send(body[5:])
        assert json.load(slow.getresponse()) == {"predictions": [3.0]}
        slow.close()
        assert server.process.wait(60) == 0


def test_a_port_in_use_is_named(server, tmp_path):
    port = str(server.ports["REST"])
    command = [sys.executable, "-m", "tensorlet", "serve", tmp_path, "--port", port]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(tl.errors.Error, match=r"pip install 'tensorlet\[serve\]'"):
        require_extra("serve", "no_such_module")
