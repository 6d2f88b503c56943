"""Holds a second device against the reference kernels. Importing this skips without JAX."""

import os
from contextlib import contextmanager
from unittest import mock

import pytest

pytest.importorskip("jax")

from tensorlet.backends.xla.device import Buffer, XlaDevice
from tensorlet.backends.xla.region import Region
from tensorlet.runtime import devices
from tensorlet.runtime import plan as plans
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of
from tests.support.ops import assert_close

DEVICE = devices.resolve(os.environ.get("TENSORLET_TEST_DEVICE", "XLA_CPU:0"))


@contextmanager
def counting(owner, method, counts=lambda *arguments: True):
    """Gives a list that grows by the arguments of each call of this method that `counts`."""
    calls, original = [], getattr(owner, method)

    def spy(self, *arguments):
        if counts(*arguments):
            calls.append(arguments)
        return original(self, *arguments)

    with mock.patch.object(owner, method, spy):
        yield calls


def xla_calls():
    return counting(Region, "run")


def uploads():
    return counting(XlaDevice, "put", lambda value: not isinstance(value, Buffer))


def downloads():
    return counting(XlaDevice, "fetch", lambda value: isinstance(value, Buffer))


def on_device(function, *arrays):
    """The program of `function`, which must be one XLA call."""
    program = Runtime(device=DEVICE).prepare(body_of(function, *arrays))
    plan = program.plan_for(arrays)
    assert [type(getattr(x, "region", x)) for x in plan.actions] == [Region], (
        plan.executable.reasons
    )
    return program


def assert_same_on_device(function, *arrays, tolerance=None, is_fault=False):
    """XLA itself gives the reference's results or, with `is_fault`, leaves them to it."""
    expected = Runtime(engine="reference").prepare(body_of(function, *arrays)).run(arrays)
    program = on_device(function, *arrays)
    with mock.patch.object(plans, "run_reference", wraps=plans.run_reference) as fallback:
        results = program.run(arrays)
    assert fallback.called == is_fault
    for got, want in zip(results, expected, strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want, tolerance)
