import gc
import pickle

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.runtime.devices import CPU, accelerator
from tests.support.devices import DEVICE, downloads, uploads, xla_calls
from tests.support.engines import normal
from tests.support.ops import assert_close


def test_tensors_move_and_tell_where_they_are():
    assert DEVICE in [device.name for device in tl.list_devices()]
    x = tl.constant([2**40, 3], tl.int64)
    moved = x.to(DEVICE)
    assert (x.device, moved.device, moved.backing_device) == (CPU, DEVICE, DEVICE)
    assert (moved.shape, moved.rank, moved.nbytes) == ([2], 1, 16)
    assert moved.to(DEVICE) is moved
    for back in (moved.to("CPU:0"), pickle.loads(pickle.dumps(moved))):
        assert back.backing_device == CPU and back.equals(x)
    moved.numpy()[0] = 0
    assert moved.equals(x)


def test_ops_follow_their_inputs_without_a_trip_to_the_host():
    array = normal(20, 20)
    x = tl.constant(array).to(DEVICE)
    with downloads() as fetched, xla_calls() as calls:
        y = tl.reduce_sum(tl.nn.relu(tl.transpose(x) @ x), 0)
    assert (y.device, len(calls), fetched) == (DEVICE, 4, [])
    assert_close(y.numpy(), np.maximum(array.T @ array, 0).sum(0), 1e-5)
    assert_close(tl.reduce_sum(x, 1).numpy(), array.sum(1), 1e-5)


def test_a_scope_decides_and_strings_stay_on_the_host():
    with tl.device(DEVICE):
        number = tl.raw_ops.StringToNumber(tl.constant("2.5"))
        text = tl.raw_ops.AsString(number * 2, precision=1)
        made = [number, tl.constant(1), tl.zeros([2]), tl.unique([1, 1])[0]]
        with tl.device("CPU:0"):
            assert (number + 1).device == CPU
    assert {x.device for x in made} == {DEVICE}
    assert (text.item(), text.backing_device) == (b"5.0", CPU)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_op_can_be_given_its_device(asynchronous):
    with tl.Context(asynchronous) as context:
        op = context.op("AddN", [[tl.constant([1.0]) * 2, [3.0]]], device=DEVICE)
        (total,) = op.execute()
    assert (op.device, total.device, total.item()) == (DEVICE, DEVICE, 5)


def test_errors_are_those_of_the_cpu():
    x = tl.constant(normal(3, 2)).to(DEVICE)
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"MatMul.*inner lengths"):
        x @ x
    with pytest.raises(tl.errors.InvalidArgumentError, match="GatherV2"):
        tl.gather(x, [3])


def test_gradients_stay_on_the_device_and_pass_a_move():
    x = tl.constant([1.0, 2.0])
    first = tl.grad(lambda x: tl.reduce_sum(tl.square(x.to(DEVICE)) * x))
    assert (first(x).device, first(x).numpy().tolist()) == (DEVICE, [3, 12])
    assert tl.grad(lambda x: tl.reduce_sum(first(x)))(x).numpy().tolist() == [6, 12]


def test_a_variable_is_read_and_changed_on_its_device():
    with tl.device(DEVICE):
        weights = tl.Variable(np.ones(200, np.float32))
    with uploads() as moved, downloads() as fetched:
        reads = [weights.read_value(), weights.read_value()]
        weights.assign_add(reads[0])
        reads.append(weights.read_value())
    assert [(x.device, x.numpy()[0]) for x in reads] == [(DEVICE, 1), (DEVICE, 1), (DEVICE, 2)]
    assert (weights.device, weights.backing_device, moved, fetched) == (DEVICE, DEVICE, [], [])


def test_a_copy_on_the_device_ends_with_its_array():
    device, array = accelerator(DEVICE), normal(1000)
    key = id(array)
    assert device.put_once(array) is device.put_once(array)
    del array
    gc.collect()
    assert key not in device._copies


def test_a_traced_training_step_is_one_call():
    x, weights, optimizer = normal(50, 3), tl.Variable(tl.zeros([3, 1])), tl.optimizers.SGD(0.3)
    wanted = np.array([[1], [-2], [3]], np.float32)

    @tl.function
    def step(x, y):
        with tl.GradientTape() as tape:
            loss = tl.reduce_mean(tl.square(x @ weights - y))
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    with tl.device(DEVICE), xla_calls() as calls:
        losses = [step(x, x @ wanted) for _ in range(30)]
    assert (losses[-1].device, len(calls)) == (DEVICE, 30)
    assert_close(weights.numpy(), wanted, 1e-3)


def test_a_model_on_a_device_gives_tensors_and_gradients_there():
    graph = tl.Graph()
    tl.square(graph.placeholder(tl.float32, [], name="x"), name="y")
    model = tl.load(graph.as_graph_def().SerializeToString(), device=DEVICE)

    def squared(x):
        (y,) = model(x).values()
        return y

    for found, expected in [(squared(3.0), 9), (tl.grad(squared)(3.0), 6)]:
        assert (found.device, found.item()) == (DEVICE, expected)
