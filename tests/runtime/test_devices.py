from functools import cache
from unittest import mock

import pytest

import tensorlet as tl
from tensorlet.runtime import devices


@pytest.mark.parametrize(
    "name", ["", "cpu", "/cpu:0", "CPU:0", "/device:CPU:0", "/job:localhost/cpu:*", devices.CPU]
)
def test_short_names_resolve(name):
    assert devices.resolve(name) == tl.list_devices()[0].name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("GPU:99", "there is no device"),
        ("/job:other/cpu:0", "there is no device"),
        ("cpu:zero", "not a device name"),
        (0, "not a device name"),
    ],
)
def test_other_names_are_refused(name, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        devices.resolve(name)


def test_the_reason_why_jax_does_not_start_reaches_the_user(monkeypatch):
    jax = pytest.importorskip("jax")
    reasons = [RuntimeError("the driver is too old"), RuntimeError("no CPU either")]
    monkeypatch.setattr(jax, "local_devices", mock.Mock(side_effect=reasons))
    monkeypatch.setattr(devices, "find_spec", lambda name: name)
    monkeypatch.setattr(devices, "_gpus", cache(devices._gpus.__wrapped__))
    monkeypatch.setattr(devices, "opened", {})
    assert [device.type for device in tl.list_devices()] == ["CPU", "XLA_CPU"]
    with pytest.raises(tl.errors.InvalidArgumentError, match="the driver is too old"):
        devices.resolve("GPU:0")
    with pytest.raises(tl.errors.UnavailableError, match="no CPU either"):
        devices.accelerator(devices.XLA_CPU)
