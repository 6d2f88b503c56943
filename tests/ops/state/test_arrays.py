import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.state import check_linear, run

DOUBLES = {"dtype": tl.float64}
all_versions = pytest.mark.parametrize("version", ["", "V2", "V3"])


class Array:
    """Calls one version's ops on a new TensorArray."""

    def __init__(self, version, size=3, **attrs):
        self.version = version
        made = getattr(raw, f"TensorArray{version}")(size, **DOUBLES, **attrs)
        self.handle = made.handle if version == "V3" else made

    def __call__(self, name, *inputs, **attrs):
        return getattr(raw, f"TensorArray{name}{self.version}")(self.handle, *inputs, **attrs)


def after(earlier, output):
    output.op.connect([], [getattr(earlier, "op", earlier)])
    return output


@all_versions
def test_writes_and_reads(session, version):
    def function(x):
        array = Array(version, 0, dynamic_size=True, clear_after_read=False, element_shape=[2])
        flow = array("Write", 2, x[0], array("Write", 0, x[1], 0.0))
        return raw.Pack([array("Read", index, flow, **DOUBLES) for index in (2, 2, 0)])

    check_linear(session, function, [0, 0, 1])


@all_versions
def test_scatter_and_gather(session, version):
    def function(x):
        array = Array(version)
        return array("Gather", [0, 2], array("Scatter", [2, 0, 1], x, 0.0), **DOUBLES)

    check_linear(session, function, [1, 0])


@all_versions
def test_split_and_concat(session, version):
    def function(x):
        array = Array(version, 2)
        return array("Concat", array("Split", x, np.int64([1, 2]), 0.0), **DOUBLES).value

    check_linear(session, function, [0, 1, 2])


def test_unpack_and_pack(session):
    def function(x):
        array = Array("")
        return array("Pack", array("Unpack", x, 0.0), **DOUBLES)

    check_linear(session, function, [0, 1, 2])


def test_two_differentiations_in_one_run_stay_apart(session):
    x, array = session.graph.constant(np.float64(3)), Array("V3")
    y = array("Read", 0, array("Write", 0, x, 0.0), **DOUBLES)
    assert run(session, *tl.gradients([y], [x]), *tl.gradients([y * y], [x])) == [1, 6]


def test_a_gradient_array_can_have_leading_axes(session):
    array = Array("V3", element_shape=[1])
    handle, flow = raw.TensorArrayGradWithShape(array.handle, 0.0, [2], source="s")
    assert run(session, raw.TensorArrayReadV3(handle, 0, flow, **DOUBLES)) == [[0], [0]]


@all_versions
def test_array_faults(session, version):
    array, one = Array(version), np.float64(1)
    flow = array("Write", 0, one, 0.0)
    assert run(session, array("Size", flow)) == 3
    faults = {
        "written already": array("Write", 0, one, flow),
        "index 3 is outside": array("Write", 3, one, flow),
        "never written": array("Read", 1, flow, **DOUBLES),
        "cleared by an earlier read": array("Gather", [0, 0], flow, **DOUBLES),
        "closed": after(array("Close"), array("Size", 0.0)),
    }
    for message, output in faults.items():
        with pytest.raises(tl.errors.InvalidArgumentError, match=message):
            run(session, output)


@pytest.mark.parametrize("version", ["", "V2"])
def test_stacks(session, version):
    new, push, pop, close = (
        getattr(raw, f"Stack{name}{version}") for name in ("", "Push", "Pop", "Close")
    )
    stack = new(*([-1] if version else []), elem_type=tl.int32)
    steps = [push(stack, push(stack, 1) + 1)]
    for _ in range(3):
        steps.append(after(steps[-1], pop(stack, elem_type=tl.int32)))
    assert run(session, *steps[1:3]) == [2, 1]
    with pytest.raises(tl.errors.InvalidArgumentError, match="empty"):
        run(session, steps[3])
    with pytest.raises(tl.errors.InvalidArgumentError, match="closed"):
        run(session, after(close(stack), push(stack, 1)))
