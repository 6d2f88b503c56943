import asyncio
import contextlib
import json
import os
import time
from functools import partial

import pytest

import tensorlet as tl
from tensorlet.serving import json_requests, messages, proto_requests
from tensorlet.serving.config import ModelConfig, Settings
from tensorlet.serving.converters import Converters
from tensorlet.serving.dispatcher import Dispatcher
from tensorlet.serving.repository import Repository
from tests.serving.test_grpc_api import EXAMPLES
from tests.support.model_files import frozen_graph, write_graph
from tests.support.serving import write_model


def test_a_process_that_dies_or_hangs_fails_only_its_own_request():
    async def scenario(converters):
        def call(work, seconds=60):
            return converters.call(work, time.monotonic() + seconds)

        first = await call(os.getpid)
        assert await call(os.getpid) == first != os.getpid()
        with pytest.raises(tl.errors.DeadlineExceededError):
            await call(partial(time.sleep, 60), 0.05)
        with pytest.raises(tl.errors.UnavailableError, match="died"):
            await call(partial(os._exit, 1))
        assert await call(os.getpid) != first

    with contextlib.closing(Converters(1)) as converters:
        asyncio.run(scenario(converters))


def test_other_processes_give_the_same_replies(tmp_path):
    models = Repository(Settings())
    models.start(
        [
            ModelConfig("saved", write_model(tmp_path / "model")),
            ModelConfig("frozen", write_graph(tmp_path / "m.pb", frozen_graph())),
        ]
    )
    saved, frozen = models.servables()
    classes = {"signature_name": "classify", "examples": [{"x": 0.25}]}
    values = messages.RegressionRequest(model_spec={"signature_name": "regress"}, input=EXAMPLES)
    requests = [
        (json_requests.predict, frozen, b'{"inputs": {"x": [1, NaN]}}'),
        (json_requests.predict, saved, b'{"signature_name": "echo", "instances": ["a"]}'),
        (json_requests.classify, saved, json.dumps(classes).encode()),
        (proto_requests.regress, saved, values.SerializeToString()),
    ]

    async def scenario(dispatcher):
        deadline = time.monotonic() + 60
        for decode, servable, data in requests:
            reply = await dispatcher.answer(decode, servable, data, deadline, large=0)
            assert reply == decode(servable, data).answer(deadline)
        with pytest.raises(tl.errors.InvalidArgumentError, match="JSON Parse error"):
            await dispatcher.answer(json_requests.predict, saved, b"{", deadline, large=0)

    with contextlib.closing(Dispatcher(models, Settings())) as dispatcher:
        asyncio.run(scenario(dispatcher))
