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
