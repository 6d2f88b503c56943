import threading

import numpy as np
import pytest

import tensorlet as tl

MATRIX = [[1.0, 2.0], [3.0, 4.0]]


@pytest.fixture(params=[False, True], ids=["at once", "queued"])
def context(request):
    with tl.Context(asynchronous=request.param) as context:
        yield context


def square_function():
    x = tl.Graph().placeholder(tl.float32)
    return x.graph.to_function("square", [x], [x * x])


def test_an_op_by_name_runs_many_times(context):
    op = context.op("MatMul", [MATRIX, MATRIX], {"transpose_b": True}, device="CPU:0")
    for _ in range(2):
        (product,) = op.execute()
        assert product.equals([[5.0, 11.0], [11.0, 25.0]])
    assert op.device == product.device == product.backing_device == context.list_devices()[0].name


def test_list_arguments(context):
    op = context.op("IdentityN", [[1, 2.0, "three"]])
    assert (op.input_length("input"), op.output_length("output")) == (3, 3)
    assert [t.item() for t in op.execute()] == [1, 2.0, b"three"]
    with pytest.raises(tl.errors.InvalidArgumentError, match="the arguments are 'input'"):
        op.input_length("inputs")


def test_functions_by_name_are_differentiable(context):
    context.add_function(square_function())
    assert context.op("square", [3.0]).execute()[0].item() == 9

    def by_name(x):
        return context.op("square", [x]).execute()[0]

    def by_attr(x):
        return tl.raw_ops.If(
            True, [x], Tout=[tl.float32], then_branch="square", else_branch="square"
        )

    assert tl.grad(by_name)(3.0).item() == tl.grad(by_attr)(3.0).item() == 6


def test_unknown_names(context):
    with pytest.raises(tl.errors.NotFoundError, match="Did you mean 'MatMul'"):
        context.op("Matmull", [MATRIX, MATRIX])
    with pytest.raises(tl.errors.NotFoundError, match="no function 'absent'"):
        context.op("PartitionedCall", [[]], {"f": "absent", "Tout": []})
    with pytest.raises(tl.errors.UnimplementedError, match="InfeedDequeue"):
        context.op("InfeedDequeue", [], {"dtype": tl.float32, "shape": []})


def test_an_unknown_device_is_an_error(context):
    t = tl.constant(1.0)
    assert t.to("/cpu:0").equals(t)
    with tl.device("CPU:0"):
        assert (t + t).item() == 2
    for misuse in (lambda: t.to("TPU:3"), lambda: context.op("Neg", [t], device="TPU:3")):
        with pytest.raises(tl.errors.InvalidArgumentError, match="no device 'TPU:3'"):
            misuse()
    with tl.device("TPU:3"), pytest.raises(tl.errors.InvalidArgumentError, match="no device"):
        t + t


def test_variables_and_traces_keep_their_order(context):
    total = tl.Variable(0)
    double = tl.function(lambda: total.assign(total * 2))
    for _ in range(10):
        total.assign_add(1)
        double()
    assert total.item() == 2046


def test_a_failure_names_the_op_and_its_inputs():
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"(?s)AddV2: .*float32\[3\]"):
        tl.zeros([2]) + tl.zeros([3])


def test_a_kernel_that_is_registered_again_is_used(context):
    for factor in (2, 3):
        tl.register_op("EagerScale", lambda x, k=factor: x * k, outputs={"y": tl.int32})
        assert context.op("EagerScale", [5]).execute()[0].item() == 5 * factor


def test_queued_ops_run_on_a_worker_and_reading_waits():
    gate, threads = threading.Event(), []

    def blocked(x):
        threads.append(threading.current_thread())
        assert gate.wait(10)
        return x

    tl.register_op("EagerBlocked", blocked, outputs={"y": tl.float32})
    with tl.Context(asynchronous=True) as context:
        (held,) = context.op("EagerBlocked", [np.float32(2)]).execute()
        later = held + 1
        assert later.dtype is tl.float32
        gate.set()
        assert later.item() == 3
    assert threads != [threading.current_thread()]


def test_wait_raises_the_first_failure_once():
    with tl.Context(asynchronous=True) as context:
        first = tl.matmul(tl.zeros([2, 3]), tl.zeros([2, 3]))
        tl.zeros([2]) + tl.zeros([3])
        with pytest.raises(tl.errors.InvalidArgumentError, match="MatMul"):
            (first + 1).numpy()
        with pytest.raises(tl.errors.InvalidArgumentError, match="MatMul"):
            context.executor.wait()
        context.executor.wait()
        assert (tl.constant(1) + 1).item() == 2


def test_leaving_raises_a_failure_that_nobody_saw():
    with pytest.raises(tl.errors.InvalidArgumentError), tl.Context(asynchronous=True):
        tl.zeros([2]) + tl.zeros([3])


def test_each_thread_has_its_own_executor():
    context, found = tl.Context(asynchronous=True), []
    thread = threading.Thread(target=lambda: found.append(context.executor))
    thread.start()
    thread.join()
    assert found[0] is not context.executor is context.executor
