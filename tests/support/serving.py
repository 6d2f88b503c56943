"""A model with signatures of every kind, and a server in a process of its own."""

import http.client
import json
import re
import signal
import subprocess
import sys
import time

import numpy as np

import tensorlet as tl
from tests.support import keras_files
from tests.support.model_files import add_signature, linear_meta_graph, output, write_saved_model

SIGNATURES = {
    "serving_default": ({"x": "x:0"}, {"y": "y:0"}),
    "two": ({"x": "x:0", "ids": "ids:0"}, {"y": "y:0", "picked": "picked:0"}),
    "echo": ({"text": "text:0"}, {"text": "echoed:0", "text_bytes": "echoed:0"}),
    "regress": ({"inputs": "examples:0"}, {"outputs": "regressed:0"}),
    "classify": ({"inputs": "examples:0"}, {"classes": "labels:0", "scores": "scores:0"}),
    "rows": ({"x": "x:0"}, {"rows": "rows:0"}),
    "total": ({"x": "x:0"}, {"total": "total:0"}),
    "spin": ({"steps": "steps:0"}, {"count": "count:0"}),
    "grow": ({}, {"a": "grown:0"}),
}


def _extend(graph):
    x = graph.output("x:0")
    ids = graph.placeholder(tl.int32, [None], name="ids")
    output(graph, "GatherV2", [graph.constant([10, 20, 30]), ids, graph.constant(0)], "picked")
    output(graph, "Identity", [graph.placeholder(tl.string, [None], name="text")], "echoed")
    output(graph, "Fill", [tl.shape(x), tl.shape(x)[0]], "rows")
    output(graph, "Sum", [x, graph.constant(0)], "total")
    steps = graph.placeholder(tl.int64, [], name="steps")
    (count,) = tl.while_loop(lambda i: i < steps, lambda i: [i + 1], [graph.constant(0, tl.int64)])
    output(graph, "Identity", [count], "count")
    feature = tl.raw_ops.ParseExampleV2(
        serialized=graph.placeholder(tl.string, [None], name="examples"),
        names=np.array([], object),
        sparse_keys=np.array([], object),
        dense_keys=["x"],
        ragged_keys=np.array([], object),
        dense_defaults=[np.float32([])],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
        dense_shapes=[[1]],
    ).dense_values[0]
    output(graph, "Identity", [feature * 3], "regressed")
    scores = output(graph, "Identity", [tl.concat([feature, 1 - feature], 1)], "scores")
    output(graph, "BroadcastTo", [graph.constant(["yes", "no"]), tl.shape(scores)], "labels")


def write_model(folder, a=0.5):
    """By default y = a x + 2."""
    meta = linear_meta_graph(_extend)
    graph = tl.Graph()
    graph.import_graph_def(meta.graph_def)
    for key, (inputs, outputs) in SIGNATURES.items():
        add_signature(meta, key, inputs, outputs)
        for info in meta.signature_def[key].inputs.values():
            info.dtype = graph.output(info.name).dtype.enum
    return write_saved_model(folder, meta, a=a)


def write_running_sum(path, rows=1):
    """A stateful Keras network, whose output `sum` adds up each `x` that it has seen."""
    options = {"units": 1, "activation": "linear", "use_bias": False, "stateful": True}
    config = keras_files.sequential(
        keras_files.layer("InputLayer", "x", batch_input_shape=[rows, 1, 1]),
        keras_files.layer("SimpleRNN", "sum", **options),
    )
    path.write_bytes(keras_files.h5_bytes(config, {"sum": [np.ones((1, 1), np.float32)] * 2}))
    return path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Server:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "tensorlet", "serve", *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        log = ""
        for line in self.process.stderr:
            log += line
            if line.endswith(" Ready\n"):
                break
        else:
            self.process.wait()
            raise AssertionError(log)
        self.ports = {name: int(port) for name, port in re.findall(r"(\w+) on \S+:(\d+)", log)}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.ports["REST"], timeout=60)

    def fetch(self, path, body=None, headers=()):
        """The status and the body of the reply."""
        connection = self.connect()
        try:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, dict(headers))
            reply = connection.getresponse()
            is_json = reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read().decode()
        finally:
            connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.log = self.process.communicate(timeout=60)[1]
        finally:
            self.process.kill()
