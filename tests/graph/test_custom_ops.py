import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import registry
from tensorlet.graph import custom_ops
from tests.support.graphs import evaluate, graph_def, imported

MODEL = graph_def("""
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
    node { name: 'y' op: 'DivMod' input: 'x'
           attr { key: 'by' value { i: 3 } } attr { key: 'T' value { type: DT_INT32 } } }""")
RESULTS = {"quotient": tl.int32, "remainder": tl.int64}


@pytest.fixture(autouse=True)
def forget_registrations():
    tables = (registry._rules, registry._own_signatures, custom_ops.declared_outputs)
    yield
    for table in tables:
        for name in ("DivMod", "InfeedDequeue"):
            table.pop(name, None)


def test_an_op_that_the_catalogue_lacks_is_imported_and_built():
    tl.register_op("DivMod", lambda x, by: np.divmod(x, by), outputs=RESULTS)
    graph = imported(MODEL)
    built = graph.add_operation("DivMod", [graph.output("x")], {"by": 4})
    results = evaluate(graph.operation("y").outputs + built.outputs, {"x": [7]})
    assert [y.tolist() for y in results] == [[2], [1], [1], [3]]
    assert results[1].dtype == np.int64


def test_a_catalogued_op_gets_its_attrs():
    tl.register_op("InfeedDequeue", lambda **attrs: np.ones(attrs["shape"], attrs["dtype"]))
    op = tl.Graph().add_operation("InfeedDequeue", [], {"dtype": tl.int8, "shape": [2]})
    assert evaluate(op).tolist() == [1, 1]
    assert "InfeedDequeue" in tl.supported_ops()


def test_registering_after_the_import_works_if_the_guessed_dtypes_were_right():
    graph = imported(MODEL)
    tl.register_op("DivMod", lambda x, by: np.divmod(x, by), outputs=RESULTS)
    assert evaluate(graph.output("y"), {"x": 7}) == 2
    tl.register_op("DivMod", lambda x, by: x / by, outputs={"quotient": tl.float64})
    with pytest.raises(tl.errors.FailedPreconditionError, match="register_op first"):
        evaluate(graph.output("y"), {"x": 7})


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, by: x, "must return 2 arrays"),
        (lambda x, by: (x / by, x), "expected int32"),
        (lambda x, by: {}[by], "raised KeyError"),
        (lambda x, by: x.fill(0), "read-only"),
    ],
)
def test_a_faulty_kernel_is_named(kernel, message):
    tl.register_op("DivMod", kernel, outputs=RESULTS)
    with pytest.raises(tl.errors.Error, match=f"DivMod 'y'.*{message}"):
        evaluate(imported(MODEL).output("y"), {"x": [7]})


def test_an_unknown_op_needs_its_outputs():
    with pytest.raises(tl.errors.InvalidArgumentError, match="outputs="):
        tl.register_op("DivMod", np.divmod)
