"""Every target's code is read here, also that of CPUs which cannot run the tests."""

import re
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.codegen.driver import Driver, Worker
from tensorlet.backends.cpu.kernels.gemm import Gemm
from tensorlet.executable import target
from tensorlet.executable.schema import ObjectCode
from tests.support.engines import kernels_of, normal, plan_of

PRODUCT_INSTRUCTIONS = {
    # (float, 8-bit)
    "zen5": (r"vfmadd\w+ps.*zmm", r"vpdpbusd.*zmm"),
    "avx512bf16": (r"vfmadd\w+ps.*zmm", r"vpdpbusd.*zmm"),
    "avx512vbmi": (r"vfmadd\w+ps.*zmm", r"vpdpbusd.*zmm"),
    "avx512vnni": (r"vfmadd\w+ps.*zmm", r"vpdpbusd.*zmm"),
    "avx512": (r"vfmadd\w+ps.*zmm", r"vpmaddwd.*zmm"),
    "avxvnni": (r"vfmadd\w+ps.*ymm", r"vpdpbusd.*ymm"),
    "avx2": (r"vfmadd\w+ps.*ymm", r"vpmaddwd.*ymm"),
    "sse4": (r"mulps.*xmm", r"pmaddwd.*xmm"),
    "neondot": (r"fmla\s+v\d+\.4s", r"sdot\s+v\d+\.4s"),
    "neon": (r"fmla\s+v\d+\.4s", r"s(mull|mlal)2?\s+v\d+\.4s"),
}


def network(x, q):
    ones = [1, 1, 1, 1]
    y = raw.Relu(raw.Conv2D(x, normal(3, 3, 64, 64), strides=ones, padding="SAME"))
    y = raw.DepthwiseConv2dNative(y, normal(3, 3, 64, 1), strides=ones, padding="SAME")
    y = raw.Conv2D(raw.Floor(y), normal(1, 1, 64, 192), strides=ones, padding="SAME")
    attrs = {"input_zero_point": 1, "filter_zero_point": 0, "output_zero_point": 2}
    attrs |= {"out_type": tl.int8, "output_min": -128, "output_max": 127, "rounding": "twice"}
    sizes = np.ones((64, 192), np.int8), np.int32([0]), np.float64([0.001])
    return raw.Softmax(raw.Erf(raw.Log(raw.Mean(y, [1, 2])))), raw._LiteMatMul(q, *sizes, **attrs)


def innermost_loops(assembly):
    """The basic blocks that jump back to their own label."""
    blocks = re.findall(r"^(\.LBB\w+):(.*?)(?=^\.LBB|\Z)", assembly, re.MULTILINE | re.DOTALL)
    loops = (re.match(rf"(.*){re.escape(label)}\b", body, re.DOTALL) for label, body in blocks)
    return [loop[1] for loop in loops if loop]


@pytest.mark.parametrize("name", target.TARGETS)
def test_inner_loops_are_vector_code_without_spills_and_nothing_is_called(name):
    chosen = target.TARGETS[name]
    with mock.patch.object(jit, "compiled", return_value=ObjectCode("unused", b"\0", 0)):
        plan = plan_of(network, normal(1, 24, 24, 64), np.zeros((9, 64), np.int8), target=chosen)
    for kernel in {*kernels_of(plan), Driver(), Worker()}:
        assembly = jit.assembly(kernel, chosen)
        assert not re.search(r"\n\t(callq?|bl)\t[a-z_]", assembly)
        if isinstance(kernel, Gemm):
            instruction = PRODUCT_INSTRUCTIONS[name][kernel.input.is_integer]
            loops = [loop for loop in innermost_loops(assembly) if re.search(instruction, loop)]
            busiest = max(loops, key=lambda loop: len(re.findall(instruction, loop)))
            assert not re.search(r"[xyz]mm\d+, -?\d*\(%r[sb]p\)|st[rp]\s+q.*\[sp", busiest), kernel


@pytest.mark.parametrize("name", target.TARGETS)
def test_samplers_and_gradients_call_nothing(name):
    def function(x, boxes):
        attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
        y = raw.CropAndResize(x, boxes, [0], [4, 4])
        dx = raw.MaxPoolGrad(x, y, y, ksize=[1, 3, 3, 1], **attrs)
        d_filter = raw.DepthwiseConv2dNativeBackpropFilter(x, [3, 3, 20, 1], y, **attrs)
        return raw.Pow(raw.ResizeBicubic(dx, [3, 3]), raw.Reshape(d_filter, [3, 3, 20]))

    chosen = target.TARGETS[name]
    with mock.patch.object(jit, "compiled", return_value=ObjectCode("unused", b"\0", 0)):
        plan = plan_of(function, normal(1, 8, 8, 20), normal(1, 4), target=chosen)
    assert not plan.executable.reasons
    for kernel in set(kernels_of(plan)):
        assembly = jit.assembly(kernel, chosen)
        assert not re.search(r"\n\t(callq?|bl)\t[a-z_]", assembly), kernel


def test_the_setting_picks_a_narrower_target(monkeypatch):
    *_, narrowest = target.runnable_targets().values()
    monkeypatch.setenv(target.SETTING, narrowest.name)
    assert target.current_target() == narrowest
    monkeypatch.setenv(target.SETTING, "avx1024")
    with pytest.raises(tl.errors.InvalidArgumentError, match=narrowest.name):
        target.current_target()


@pytest.mark.parametrize("name", ["avx512vnni", "avx2", "neondot"])
def test_long_formulas_stay_in_vectors_on_a_panel_of_three(name):
    chosen = target.TARGETS[name]
    columns = 3 * chosen.lanes
    scale = normal(columns)
    with mock.patch.object(jit, "compiled", return_value=ObjectCode("unused", b"\0", 0)):
        plan = plan_of(
            lambda x: raw.Tanh(raw.MatMul(x, normal(64, columns)) * scale),
            normal(24, 64),
            target=chosen,
        )
    (kernel,) = set(kernels_of(plan))
    assembly = jit.assembly(kernel, chosen)
    assert not re.search(r"\t(v?movss|vinsertps|mov\tv\d+\.s\[)", assembly)
