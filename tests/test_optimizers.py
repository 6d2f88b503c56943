import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import assert_close

OPTIMIZERS = {
    "plain": lambda: tl.optimizers.SGD(0.1),
    "momentum": lambda: tl.optimizers.SGD(0.1, momentum=0.5),
    "nesterov": lambda: tl.optimizers.SGD(0.1, momentum=0.5, nesterov=True),
    "adam": lambda: tl.optimizers.Adam(0.1),
}
AFTER_TWO_STEPS = {"plain": -0.4, "momentum": -0.5, "nesterov": -0.65, "adam": -0.2}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("wrap", [lambda f: f, tl.function], ids=["eager", "traced"])
def test_two_steps_on_a_constant_slope(name, wrap):
    optimizer, variable = OPTIMIZERS[name](), tl.Variable(0.0)
    step = wrap(lambda: optimizer.apply_gradients([(2.0, variable)]))
    step()
    step()
    assert_close(variable.numpy(), AFTER_TWO_STEPS[name])
    assert optimizer.iterations.item() == 2


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sparse_gradients_give_the_dense_step(name):
    results = []
    for form in (lambda rows: rows, tl.convert_to_tensor):
        optimizer, table = OPTIMIZERS[name](), tl.Variable(np.ones((4, 2), np.float32))
        for indices in ([2, 0, 2], [1, 1, 0]):
            rows = tl.IndexedSlices([[1.0, 2.0], [3.0, 4.0], [5.0, -6.0]], indices, [4, 2])
            optimizer.apply_gradients([(form(rows), table)])
        results.append(table.numpy())
    assert_close(*results)
    assert results[0][3].tolist() == [1, 1]


def test_a_traced_step_sees_a_new_learning_rate():
    optimizer, variable = tl.optimizers.SGD(1.0), tl.Variable(0.0)
    step = tl.function(lambda: optimizer.apply_gradients([(1.0, variable)]))
    step()
    optimizer.learning_rate = 0.25
    step()
    assert variable.item() == -1.25


def test_bad_pairs_change_nothing():
    optimizer, a, b = tl.optimizers.SGD(), tl.Variable(1.0), tl.Variable([1.0], name="b")
    with pytest.raises(ValueError, match=r"'b' is float32\[1\], but its gradient float32\[2\]"):
        optimizer.apply_gradients([(1.0, a), ([1.0, 1.0], b)])
    with pytest.raises(ValueError, match="every gradient is None"):
        optimizer.apply_gradients([(None, a)])
    with pytest.raises(TypeError, match="one ends in a Tensor"):
        optimizer.apply_gradients([(a, tl.constant(1.0))])
    assert (a.item(), optimizer.iterations.item()) == (1, 0)
    with pytest.raises(ValueError, match=r"beta_1 must be in \[0, 1\)"):
        tl.optimizers.Adam(beta_1=1)
