import itertools

import numpy as np
import pytest

import tensorlet as tl
from tests.support.numbers import Numbers
from tests.support.ops import INPUT_FORMS, assert_close, bind_arrays, build, check_gradient, run_op

BOTH = (False, True)
EQUATIONS = [
    ("abc,cde->abde", (2, 3, 4), (4, 2, 3)),
    ("aecd,abcd->acbe", (2, 3, 2, 4), (2, 5, 2, 4)),
    ("bka,bck->bac", (2, 3, 4), (2, 5, 3)),
    ("...a,ba->...b", (2, 3, 4), (5, 4)),
    ("...ab,...bc->...ac", (3, 1, 2, 3), (2, 3, 2)),
    ("a...x,...a->...", (2, 1, 3, 2), (4, 1, 2)),
    ("a,b->ba", (2,), (3,)),
    ("ab,ab->", (2, 3), (2, 3)),
    ("abc->ca", (2, 3, 4)),
    ("aab,c->b", (2, 2, 3), (2,)),
]


def decomposed(op_type, *inputs, **attrs):
    """The value of the op's decomposition, and the ops that it is made of."""
    flat, attrs = bind_arrays(op_type, inputs, attrs)
    op = build(op_type, flat, attrs, INPUT_FORMS["values"])
    before = set(op.graph.operations)
    result = op.rules.decompose(*op.signature.group_inputs(op.inputs, attrs))
    added = {node.type for node in op.graph.operations if node not in before}
    with tl.Session(op.graph, engine="reference") as session:
        return session.run(result), added - {"Const"}


@pytest.mark.parametrize(("left", "right"), list(itertools.product(BOTH, BOTH)))
def test_matrix_products(left, right):
    a, b = Numbers()(2, 1, 2, 3, dtype="complex128"), Numbers(1)(4, 3, 5, dtype="complex128")
    x, y = a.mT if left else a, b.mT if right else b
    flags = {"transpose_a": left, "transpose_b": right}
    assert_close(run_op("MatMul", x[0, 0], y[0], **flags), a[0, 0] @ b[0])
    check_gradient("MatMul", x[0, 0], y[0], wrt=(0, 1), **flags)
    single = x[0, 0].real.astype("f"), y[0].real.astype("f")
    assert_close(run_op("SparseMatMul", *single, **flags), a[0, 0].real @ b[0].real)
    check_gradient("SparseMatMul", *single, wrt=(0, 1), **flags)

    x, y = x.conj() if left else x, y.conj() if right else y
    flags = {"adj_x": left, "adj_y": right}
    assert_close(run_op("BatchMatMul", x[:, 0], y[:2], **flags), a[:, 0] @ b[:2])
    assert_close(run_op("BatchMatMulV2", x, y, **flags), a @ b)
    assert_close(run_op("BatchMatMulV2", x, y[0], **flags), a @ b[0])
    check_gradient("BatchMatMulV2", x, y, wrt=(0, 1), **flags)


def test_mixed_product_widens_before_it_multiplies():
    x = np.full((1, 2), 100, np.int8)
    assert run_op("BatchMatMulV3", x, x.T, Tout="int32").tolist() == [[20000]]


def test_cross():
    assert run_op("Cross", [1, 0, 0], [0, 2, 0]).tolist() == [0, 0, 2]
    check_gradient("Cross", *Numbers()(2, 4, 3), wrt=(0, 1))


@pytest.mark.parametrize("case", EQUATIONS, ids=lambda case: case[0])
def test_einsum(case):
    equation, *shapes = case
    operands = [Numbers(i)(*shape, dtype="complex128") for i, shape in enumerate(shapes)]
    expected = np.einsum(equation, *operands)
    assert_close(run_op("Einsum", operands, equation=equation), expected)
    check_gradient("Einsum", operands, wrt=range(len(operands)), equation=equation)
    if not equation.startswith("aa"):
        assert_close(decomposed("Einsum", operands, equation=equation)[0], expected)


def test_einsum_fills_a_diagonal():
    assert run_op("Einsum", [[1, 2]], equation="i->ii").tolist() == [[1, 0], [0, 2]]
    check_gradient("Einsum", [np.ones(2)], equation="i->ii")


def test_einsum_with_weights_is_one_plain_product():
    operands = [np.ones((2, 3, 4), "f"), np.ones((4, 2, 3), "f")]
    assert decomposed("Einsum", operands, equation="abc,cde->abde")[1] == {"Reshape", "MatMul"}


@pytest.mark.parametrize(
    "equation", ["ab", "ab->c", "a->a", "a..->a", "ab,b->a", "aa->", "...b->b"]
)
def test_einsum_refuses(equation):
    with pytest.raises(tl.errors.InvalidArgumentError):
        run_op("Einsum", [np.ones((2, 3))], equation=equation)


X = np.array([[1.5, -2], [0, 4]], "f")


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        *((name, [X, X.T], {}) for name in ("Add", "Div", "DivNoNan", "FloorDiv", "SqrtGrad")),
        *((name, [X, X.T], {}) for name in ("TanhGrad", "BatchMatMul", "SparseMatMul")),
        ("BatchMatMulV3", [X, X], {"Tout": "float32", "adj_x": True}),
        ("AddN", [[X, X, X]], {}),
        ("Pow", [X, 3], {}),
        ("Ceil", [X], {}),
        ("Inv", [X], {}),
        ("_UnaryOpsComposition", [X], {"op_names": ["Abs", "Sqrt"]}),
        ("EuclideanNorm", [X, 0], {}),
        ("Select", [[True, False], X, -X], {}),
        ("ClipByValue", [X, -1, 1], {}),
    ],
)
def test_decomposition_gives_what_the_kernel_does(op_type, inputs, attrs):
    value, parts = decomposed(op_type, *inputs, **attrs)
    assert op_type not in parts
    assert_close(value, run_op(op_type, *inputs, **attrs))
