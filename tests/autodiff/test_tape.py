import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import assert_close


@pytest.fixture(params=[lambda f: f, tl.function], ids=["eager", "traced"])
def wrap(request):
    return request.param


def test_sources_keep_their_structure(wrap):
    weight, frozen = tl.Variable(3.0), tl.Variable(5.0, trainable=False)

    def gradients(x):
        with tl.GradientTape() as tape:
            tape.watch(x)
            y = x * weight * frozen
        return tape.gradient(y, {"x": x, "variables": (weight, frozen)})

    found = wrap(gradients)(tl.constant(2.0))
    assert (found["x"].item(), found["variables"][0].item()) == (15, 10)
    assert found["variables"][1] is None


def test_tapes_nest(wrap):
    def derivatives(x):
        with tl.GradientTape() as outer:
            outer.watch(x)
            with tl.GradientTape() as inner:
                inner.watch(x)
                y = x * x * x
            first = inner.gradient(y, x)
        return first, outer.gradient(first, x)

    assert [t.item() for t in wrap(derivatives)(tl.constant(2.0))] == [12, 12]


def test_only_a_persistent_tape_answers_twice():
    x = tl.Variable(3.0)
    with tl.GradientTape() as once, tl.GradientTape(persistent=True) as kept:
        y = x * x
    assert [tape.gradient(y, x).item() for tape in (once, kept, kept)] == [6, 6, 6]
    with pytest.raises(RuntimeError, match="persistent=True"):
        once.gradient(y, x)


def test_what_is_not_watched_or_recorded_has_no_gradient():
    x, weight = tl.constant(2.0), tl.Variable(3.0)
    with tl.GradientTape(persistent=True) as tape:
        with tape.stop_recording():
            hidden = weight * weight
        y = x * hidden * weight * tl.stop_gradient(weight)
    assert tape.gradient(y, x) is None
    assert tape.gradient(y, x, unconnected_gradients="zero").item() == 0
    assert tape.gradient(y, weight).item() == 54
    assert tape.gradient(weight, weight).item() == 1
    assert [v is weight for v in tape.watched_variables()] == [True]


def test_the_gradient_uses_the_value_that_was_read(wrap):
    weight = tl.Variable(3.0)

    def gradient():
        with tl.GradientTape() as tape:
            y = tl.cond(weight > 0, lambda: weight * weight, lambda: -weight)
        weight.assign(100.0)
        return tape.gradient(y, weight)

    assert wrap(gradient)().item() == 6


def test_an_embedding_gets_a_sparse_gradient(wrap):
    table = tl.Variable(tl.zeros([1000, 2]))

    def gradient():
        with tl.GradientTape() as tape:
            y = tl.nn.embedding_lookup(table, [5, 7]) * 2 + tl.gather(tl.identity(table), [5])
        return tape.gradient(y, table)

    rows = wrap(gradient)()
    assert isinstance(rows, tl.IndexedSlices)
    assert sorted(rows.indices.numpy()) == [5, 5, 7]
    assert rows.numpy()[[5, 6, 7], 0].tolist() == [4, 0, 2]


def test_jacobian():
    x = tl.Variable([1.0, 2.0])
    with tl.GradientTape() as tape:
        y = tl.stack([x[0] * x[1], x[1], x[0] ** 2])
    assert tape.jacobian(y, x).equals([[2.0, 1.0], [0.0, 1.0], [2.0, 0.0]])


def test_an_op_without_a_rule_is_named(wrap):
    tl.register_op("NoRuleHere", np.negative, outputs={"y": tl.float32})
    with pytest.raises(tl.errors.NotFoundError, match=r"NoRuleHere.*no gradient rule"):
        wrap(tl.grad(tl.raw_ops.NoRuleHere))(tl.constant(1.0))


def test_a_quantised_path_is_an_error_and_not_a_zero():
    tl.register_op("ToBytes", lambda x: x.astype(np.int8), outputs={"y": tl.int8})
    tl.register_op("FromBytes", lambda x: x.astype(np.float32), outputs={"y": tl.float32})
    with pytest.raises(LookupError, match="FromBytes"):
        tl.grad(lambda x: tl.raw_ops.FromBytes(tl.raw_ops.ToBytes(x)[0]))([5.0])


def test_a_tensor_of_four_scalars_pulls_back_one_hot_vectors():
    value, pullback = tl.value_with_pullback(
        lambda a, b, c, d: tl.constant([[a, b], [c, d]]), 1.0, 2.0, 3.0, 4.0
    )
    assert value.equals([[1.0, 2.0], [3.0, 4.0]])
    for one_hot in np.eye(4, dtype=np.float32):
        gradients = pullback(one_hot.reshape(2, 2))
        assert isinstance(gradients, tuple)
        assert [g.item() for g in gradients] == one_hot.tolist()


def test_pullbacks_of_structures():
    def f(pair, count, unused):
        return {"product": pair["a"] * pair["b"], "scaled": pair["a"] * tl.cast(count, tl.float32)}

    _, pullback = tl.value_with_pullback(f, {"a": 2.0, "b": 3.0}, 4, [1.0, 1.0])
    pair, count, unused = pullback({"product": 1.0, "scaled": 10.0})
    assert (pair["a"].item(), pair["b"].item(), count) == (43, 2, None)
    assert unused.equals([0.0, 0.0])
    with pytest.raises(ValueError, match=r"cannot be float32\[2\]"):
        pullback({"product": [1.0, 1.0]})


def test_grad_is_for_the_first_argument_alone(wrap):
    x = tl.constant(3.0)
    value, gradient = wrap(tl.value_and_grad(lambda a, b: a * b * x))(x, x)
    assert (value.item(), gradient.item()) == (27, 9)
    with pytest.raises(TypeError, match=r"write 3\.0"):
        tl.grad(tl.square)(3)
    with pytest.raises(TypeError, match="floating-point result"):
        tl.grad(tl.argmax)([3.0])


def test_grad_nests_to_any_order(wrap):
    derivative = tl.sin
    for _ in range(5):
        derivative = tl.grad(derivative)
    assert_close(wrap(derivative)(np.float64(0.3)).numpy(), np.cos(0.3))
    # The inner derivative must take the outer variable for a constant.
    assert wrap(tl.grad(lambda x: x * tl.grad(lambda y: x + y)(x)))(2.0).item() == 1
