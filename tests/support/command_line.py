"""Runs the command line in this process, on small models made for the purpose."""

import contextlib
import io
import json
import zipfile
from dataclasses import dataclass

import tensorlet as tl
from tensorlet.cli.main import main
from tests.support import tflite
from tests.support.model_files import output, write_graph

HOSTILE = "[red]\x1b[2J</script><img src=x onerror=alert(1)>"


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def error(self):
        """The one message of a failure."""
        assert (self.status, self.out) == (1, ""), self.err
        assert self.err.count("error: ") == 1 and "a fault in tensorlet" not in self.err, self.err
        return self.err.partition("error: ")[2]


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def tensorlet(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Done(stop.code, out.getvalue(), err.getvalue())


def echo_model(folder, **inputs):
    """A graph that gives back each input `x`, a (dtype, shape), as `x_out:0`."""
    graph = tl.Graph()
    for name, (dtype, shape) in inputs.items():
        output(graph, "Identity", [graph.placeholder(dtype, shape, name=name)], f"{name}_out")
    return write_graph(folder / "echo.pb", graph)


def echo(folder, dtype, shape, *arguments):
    """The run of a model that gives back its one input."""
    return tensorlet("run", echo_model(folder, x=(dtype, shape)), "--json", *arguments)


def lite_echo_model(folder, dtype, shape, *, name="y", takes=None, labels=None, **quantization):
    """Gives back its input, flat. `takes` is the input's metadata table."""
    x = tflite.Tensor(dtype, shape, name="x", **quantization)
    y = tflite.Tensor(
        dtype, (1, int(tl.TensorShape(shape).num_elements())), name=name, **quantization
    )
    subgraph = tflite.Subgraph([x], [y]).add("RESHAPE", [x, tflite.constant(y.shape)], [y])
    described = {2: [takes or {}], 3: [{6: [{0: "labels.txt", 2: ("b", 2)}]}]}
    packed = {"TFLITE_METADATA": tflite.serialize({0: name, 3: [described]}, b"M001")}
    path = folder / "echo.tflite"
    path.write_bytes(tflite.write(subgraph, metadata=packed))
    if labels:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("labels.txt", "\n".join(labels))
    return path


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name
