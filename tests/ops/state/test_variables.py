import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tensorlet.ops.state.handles import ANONYMOUS
from tests.support.state import Variable, run

both_kinds = pytest.mark.parametrize("kind", ["", "Resource"])


def initialized(session, value, kind="Resource"):
    variable = Variable(value, is_resource=bool(kind))
    run(session, variable.initializer)
    return variable


@both_kinds
def test_assignments(session, kind):
    v, suffix = Variable([1, 2], is_resource=bool(kind)), "VariableOp" if kind else ""
    is_set = (raw.VarIsInitializedOp if kind else raw.IsVariableInitialized)(v.handle)
    assert not run(session, is_set)
    with pytest.raises(tl.errors.FailedPreconditionError, match="has no value yet"):
        run(session, v.value)

    run(session, v.initializer)
    run(session, getattr(raw, f"AssignAdd{suffix}")(v.handle, [10, 20]))
    run(session, getattr(raw, f"AssignSub{suffix}")(v.handle, [1, 1]))
    assert run(session, is_set, v.value) == [True, [10, 21]]
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"the value has shape \[1\]"):
        run(session, getattr(raw, f"Assign{suffix}")(v.handle, [1], validate_shape=True))


def test_names_decide_what_is_shared(session):
    def handle(name):
        return raw.VarHandleOp(dtype=tl.int32, shape=[], shared_name=name)

    for name in ("a", ANONYMOUS, ""):
        run(session, raw.AssignVariableOp(handle(name), 1))
        assert run(session, raw.VarIsInitializedOp(handle(name))) == (name == "a")


def test_the_oldest_variables_have_a_scalar_shape_for_an_unknown_one(session):
    assert run(session, raw.Assign(raw.Variable(dtype=tl.int32, shape=[]), [1, 2])) == [1, 2]


def test_a_variable_keeps_its_own_copy(session):
    source, v = session.graph.placeholder(tl.float32), initialized(session, 0.0)
    fed = np.ones(2, np.float32)
    session.run([], {source: fed}, targets=[raw.AssignVariableOp(v.handle, source)])
    fed[:] = 5
    assert run(session, v.value, raw.VariableShape(v.handle)) == [[1, 1], [2]]


def test_destruction(session):
    v = initialized(session, 3)
    run(session, raw.DisableCopyOnRead(v.handle))
    assert run(session, *raw._ReadVariablesOp([v.handle], dtypes=[tl.int32])) == 3
    destroy = raw.DestroyResourceOp(v.handle, ignore_lookup_error=False)
    run(session, destroy)
    with pytest.raises(tl.errors.NotFoundError):
        run(session, destroy)


def test_a_temporary_variable_is_new_in_each_run(session):
    ref = raw.TemporaryVariable(dtype=tl.int32, shape=[2], var_name="t")
    total = raw.DestroyTemporaryVariable(raw.AssignAdd(ref, [1, 2]), var_name="t")
    assert [run(session, total), run(session, total)] == [[1, 2], [1, 2]]


@both_kinds
def test_counting(session, kind):
    v = initialized(session, 0, kind)
    count = getattr(raw, f"{kind}CountUpTo")(v.handle, limit=2, T=tl.int32)
    assert [run(session, count), run(session, count)] == [0, 1]
    with pytest.raises(tl.errors.OutOfRangeError):
        run(session, count)


SCATTERED = {"Update": 3, "Add": -12, "Sub": -14, "Max": 3, "Min": -13, "Mul": 78, "Div": 2}


@both_kinds
@pytest.mark.parametrize("name", SCATTERED)
def test_scatter_applies_repeated_rows_in_turn(session, kind, name):
    for stem, indices in [("Scatter", [1, 1]), ("ScatterNd", [[1], [1]])]:
        if stem == "Scatter" or name not in ("Mul", "Div"):
            v, scatter = initialized(session, [5, -13], kind), getattr(raw, kind + stem + name)
            run(session, scatter(v.handle, indices, [-2, 3]))
            with pytest.raises(tl.errors.InvalidArgumentError, match="indices"):
                run(session, scatter(v.handle, np.add(indices, 1), [1, 1]))
            assert run(session, v.value) == [5, SCATTERED[name]]


@both_kinds
def test_slice_assignment(session, kind):
    v = initialized(session, [1, 2, 3], kind)
    run(session, getattr(raw, f"{kind}StridedSliceAssign")(v.handle, [2], [0], [-1], [8, 9]))
    assert run(session, v.value) == [1, 9, 8]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "value", "gradient"),
    [
        ("ReadVariableOp", [], {}, [[1, 2], [3, 4]], [[2, 4], [6, 8]]),
        ("ResourceGather", [[1, 1]], {}, [[3, 4], [3, 4]], [[0, 0], [12, 16]]),
        ("ResourceGather", [[1, 0]], {"batch_dims": 1}, [2, 3], [[0, 4], [6, 0]]),
        ("ResourceGatherNd", [[0, 1]], {}, 2, [[0, 4], [0, 0]]),
    ],
)
def test_reads_and_their_gradients(session, op_type, inputs, attrs, value, gradient):
    v = initialized(session, [[1.0, 2.0], [3.0, 4.0]])
    y = getattr(raw, op_type)(v.handle, *inputs, dtype=tl.float32, **attrs)
    (dv,) = tl.gradients([y * y], [v.handle])
    assert run(session, y, session.graph.convert(dv)) == [value, gradient]
