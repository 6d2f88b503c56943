import copy
import pickle

import numpy as np
import pytest

import tensorlet as tl


def test_assignments_leave_earlier_reads_alone():
    source = np.float32([1, 2])
    variable = tl.Variable(source)
    before = variable.read_value()
    source[:] = 0
    assert variable.assign_add([2, 2]).assign_sub([1, 0]).equals([2.0, 4.0])
    assert (variable * 2).equals([4.0, 8.0])
    assert before.equals([1.0, 2.0])


def test_rows_can_be_changed():
    variable = tl.Variable([1, 2, 3])
    rows = tl.IndexedSlices([10, 20], [2, 2], [3])
    assert variable.scatter_add(rows).equals([1, 2, 33])
    assert variable.scatter_update(tl.IndexedSlices([7], [0], [3])).equals([7, 2, 33])


def test_dtype_and_shape_are_kept():
    variable = tl.Variable([1.0, 2.0], name="w")
    with pytest.raises(ValueError, match=r"float32\[1\] to float32\[2\] 'w'"):
        variable.assign([1.0])
    with pytest.raises(TypeError, match="holds float32, not int32"):
        variable.assign(tl.constant([1, 2]))
    with pytest.raises(TypeError, match="assign_add"):
        variable += 1
    assert tl.Variable([1], shape=[None]).assign([1, 2]).equals([1, 2])


def test_copies_have_their_own_state():
    variable = tl.Variable(1.0, trainable=False, name="w")
    for other in (copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))):
        assert (other.assign_add(1).item(), other.name, other.trainable) == (2, "w", False)
    assert repr(variable) == "tl.Variable(1., shape=[], dtype=float32, name='w')"


def test_a_graph_captures_it():
    variable = tl.Variable(2.0)
    x = tl.Graph().placeholder(tl.float32)
    y = x * variable * variable
    (gradient,) = tl.gradients(y, variable)
    with tl.Session(x.graph) as session:
        variable.assign(3.0)
        assert session.run([y, gradient], {x: 10}) == [90, 60]
