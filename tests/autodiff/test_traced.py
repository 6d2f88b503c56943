import gc
import weakref

import numpy as np
import pytest

import tensorlet as tl


def counted(f, **options):
    """The traced function, and a list that grows with each trace."""
    traces = []

    def tracing(*args, **kwargs):
        traces.append(None)
        return f(*args, **kwargs)

    return tl.function(tracing, **options), traces


def test_one_trace_for_each_form_of_arguments():
    scale, traces = counted(lambda x, factor=2: x * factor)
    assert scale(tl.constant([1.0])).equals([2.0])
    assert scale(np.float32([4])).equals([8.0])
    assert len(traces) == 1
    assert scale(tl.constant([1.0, 2.0])).equals([2.0, 4.0])
    assert scale(tl.constant([1])).equals([2])
    assert scale(tl.constant([1]), factor=3).equals([3])
    assert scale(tl.constant([2]), factor=3).equals([6])
    assert len(traces) == 4


def test_an_input_signature_serves_all_that_fit_it():
    total, traces = counted(tl.reduce_sum, input_signature=[tl.TensorSpec("x", tl.float32, [None])])
    assert [total(x).item() for x in ([1, 2], np.float32([1, 2, 3]))] == [3, 6]
    assert len(traces) == 1
    with pytest.raises(TypeError, match=r"asks for float32\[\?\], but got float32\[1,1\]"):
        total([[1.0]])


def test_structures_go_in_and_out():
    result = tl.function(lambda d: {"sum": d["a"] + d["b"][0], "rest": (None, 7)})(
        {"a": tl.constant(1), "b": [tl.constant(2)]}
    )
    assert (result["sum"].item(), result["rest"][0], result["rest"][1].item()) == (3, None, 7)


def test_variables_are_captured_and_effects_keep_their_order():
    count = tl.Variable(1)

    @tl.function
    def bump(other):
        before = count.read_value()
        count.assign(count * 10)
        other.assign_add(1)
        return before, count + 0

    assert [t.item() for t in bump(count)] == [1, 11]
    count.assign(2)
    assert [t.item() for t in bump(tl.Variable(0))] == [2, 20]


def test_it_is_differentiable_in_all_that_it_reads():
    weight, closed_over, x = tl.Variable(2.0), tl.constant(3.0), tl.constant(5.0)
    f = tl.function(lambda x: x * x * weight * closed_over)
    assert f(x).item() == 150
    with tl.GradientTape() as tape:
        tape.watch([x, closed_over])
        y = f(x)
    assert [g.item() for g in tape.gradient(y, [x, weight, closed_over])] == [60, 75, 50]
    assert tl.grad(tl.grad(f))(x).item() == 12


def test_it_works_in_a_trace_and_in_a_graph():
    square = tl.function(lambda x: x * x)
    assert tl.function(lambda x: square(x) + tl.function(lambda: x)())(tl.constant(3)).item() == 12
    x = tl.Graph().placeholder(tl.float32, [])
    with tl.Session(x.graph) as session:
        assert session.run(tl.gradients(square(x), x), {x: 4}) == [8]


def test_python_cannot_branch_on_a_traced_value():
    flag = tl.Variable(True)
    for f in (lambda x: x if x > 0 else -x, lambda x: x if flag else -x):
        with pytest.raises(TypeError, match=r"tl\.cond"):
            tl.function(f)(tl.constant(1))
    with pytest.raises(TypeError, match="no value until its graph runs"):
        tl.function(lambda x: x.numpy())(tl.constant(1))
    assert tl.function(len)(tl.zeros([3])).item() == 3


def test_variables_may_be_created_only_once():
    made = []

    def lazily():
        if not made:
            made.append(tl.Variable(tl.zeros([2])))
        return made[0].assign_add([1, 1])

    f = tl.function(lazily)
    assert [f().numpy()[0] for _ in range(2)] == [1, 2]
    with pytest.raises(ValueError, match="on every call"):
        tl.function(lambda: tl.Variable(1.0) + 1)()


def test_a_leaked_tensor_is_an_error():
    leaked = []
    tl.function(leaked.append)(tl.constant(1))
    with pytest.raises(ValueError, match="trace that has ended"):
        tl.function(lambda: leaked[0] + 1)()


def test_a_method_has_traces_for_each_instance_and_lets_it_go():
    class Scaler:
        def __init__(self, factor):
            self.factor = tl.Variable(factor)

        @tl.function
        def __call__(self, x):
            return x * self.factor

    scalers = [Scaler(2), Scaler(3)]
    assert [scaler(tl.constant(5)).item() for scaler in scalers] == [10, 15]
    state = weakref.ref(scalers.pop().factor)
    gc.collect()
    assert state() is None
