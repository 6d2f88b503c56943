import subprocess
import sys

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.lite import CompiledModel, CpuKernelMode, HardwareAccelerator, Options, TensorBuffer
from tests.support.compiled_models import difference, observations


def opened(content=None):
    options = Options.create()
    options.cpu_options.kernel_mode = CpuKernelMode.REFERENCE
    return CompiledModel.from_buffer(content or difference(), options=options)


@pytest.mark.parametrize("key", ["main", "<placeholder signature>"])
def test_a_program_runs(key):
    seen = observations(opened(difference(has_signature=key == "main")))
    assert seen["signature"] == {"key": key, "inputs": ["b", "a"], "outputs": ["z", "q"]}
    assert seen["first"] == ([-8, 2, 2], [-15, 5])
    assert seen["resized"] == [-1, 0, 1, 2, 3, 4]
    assert seen["shape of the earlier buffers"] == [1, 3]


def test_buffers_share_the_memory_of_arrays(tmp_path):
    (tmp_path / "m.tflite").write_bytes(difference())
    arrays = [*np.zeros((3, 3), np.float32), np.zeros(3, np.int8)]
    buffers = [*map(TensorBuffer.create_from_host_memory, arrays)]
    arrays[0][:] = 1, 2, 3
    with CompiledModel.from_file(tmp_path / "m.tflite", HardwareAccelerator(3)) as model:
        model.run_by_index(0, buffers[:2], buffers[2:])
    assert arrays[2].tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match="closed"):
        model.create_input_buffers(0)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda m, x: x.write(np.zeros(4, np.float32)), RuntimeError, "takes 16 bytes"),
        (lambda m, x: x.write(np.zeros(1)), ValueError, "not float64"),
        (lambda m, x: x.write([1.0]), ValueError, "NumPy array"),
        (lambda m, x: x.read(4, np.float32), RuntimeError, "has 12"),
        (lambda m, x: x.destroy() or x.read(1, np.float32), ValueError, "destroyed"),
        (lambda m, x: m.run_by_index(0, [x], [x, x]), RuntimeError, "each of 'b', 'a'"),
        (lambda m, x: m.run_by_name("main", {"b": x}, {}), RuntimeError, "the input 'a'"),
        (lambda m, x: m.create_input_buffers(1), RuntimeError, "signature index 1"),
        (lambda m, x: m.resize_input_tensor(0, [1, 4]), RuntimeError, "strict"),
        (lambda m, x: m.from_buffer(b"LITERTLM" + bytes(9)), RuntimeError, "LiteRT-LM"),
        (lambda m, x: m.from_buffer(difference(), HardwareAccelerator.GPU), RuntimeError, "CPU"),
    ],
)
def test_errors_are_ours_and_those_of_litert(call, kind, message):
    model = opened()
    with pytest.raises(kind, match=message) as caught:
        call(model, model.create_input_buffers(0)[0])
    assert isinstance(caught.value, tl.errors.Error)


def test_registerers_of_custom_ops_are_not_called():
    interpreter = tl.lite.InterpreterWithCustomOps(
        [pytest.fail, "Name"], model_content=difference()
    )
    assert list(interpreter.get_signature_list()) == ["main"]


def test_the_modules_of_litert_import():
    program = """
import tensorlet.compat
tensorlet.compat.install()
from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator
from ai_edge_litert.interpreter import InterpreterWithCustomOps
from ai_edge_litert.options import CpuOptions, Options
from ai_edge_litert.tensor_buffer import TensorBuffer
assert CompiledModel is tensorlet.lite.CompiledModel
"""
    subprocess.run([sys.executable, "-c", program], check=True)
