import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.eager import memory


@pytest.fixture(autouse=True)
def counting_all_arrays_as_large(monkeypatch):
    monkeypatch.setattr(memory, "QUICKLY_COPIED_BYTES", 0)


@pytest.mark.skipif(not memory.TEMPORARY, reason="this Python does not show temporaries")
def test_a_temporary_gives_up_its_array():
    addresses = []

    def doubled():
        y = tl.constant([1.0, 2.0]) * 2
        addresses.append(y.array.ctypes.data)
        return y

    array = doubled().numpy()
    assert [array.ctypes.data] == addresses


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.numpy(),
        lambda x: next(map(tl.Tensor.numpy, [x])),
        lambda x: raw.Reshape(x, [-1]).numpy(),
        lambda x: raw.Identity(x).numpy(),
        lambda x: x[:1].numpy(),
        lambda x: raw.Bitcast(x, type=tl.int32).numpy(),
    ],
)
def test_a_tensor_that_lives_on_never_changes(read):
    x = tl.constant([[1.0, 2.0], [3.0, 4.0]]) + 0
    read(x)[...] = 0
    assert x.numpy().tolist() == [[1, 2], [3, 4]]


def test_what_only_a_view_a_tape_or_a_variable_holds_never_changes():
    variable, views = tl.Variable(np.ones(3, np.float32)), []

    def viewed():
        y = variable + 1
        views.append(np.asarray(y, copy=False))
        return y

    with tl.GradientTape() as tape:
        results = [tl.exp(variable * 0)]
        total = tl.reduce_sum(results[0] * variable)
        results.pop().numpy()[...] = 0
    viewed().numpy()[...] = 0
    tl.identity(variable).numpy()[...] = 0
    assert views[0].tolist() == [2] * 3
    assert variable.numpy().tolist() == tape.gradient(total, variable).numpy().tolist() == [1] * 3
