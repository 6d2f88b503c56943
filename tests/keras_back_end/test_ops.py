"""`keras.ops` against NumPy's functions of the same names, eagerly and traced."""

import numpy as np
import pytest

import tensorlet as tl

X = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4)).astype(np.float32)
Y, INDICES = X[::-1] - 0.5, np.int32([[2, 0, 1, 1]])
SQUARE = X @ X.T + np.eye(3, dtype=np.float32)
CASES = {
    """abs arccos arcsinh arctanh argmax argsort cbrt ceil cosh cumprod cumsum deg2rad diag diff
    exp2 expm1 flip log10 log1p log2 mean median min prod ravel reciprocal round sign sort square
    std tan trace transpose tril trunc var""": [(X,)],
    """add arctan2 divide floor_divide greater hypot inner isclose kron logaddexp maximum mod outer
    power vdot""": [(X, Y)],
    "append concatenate:list hstack:list stack:list vstack:list": [(X, Y)],
    "argmin cumsum expand_dims max median repeat roll sum": [(X, 1)],
    "dot matmul": [(X, Y.T), (X, Y[0]), (X[None], Y.T)],
    "moveaxis swapaxes": [(X[None], 0, 2)],
    "clip": [(X, 0.3, 0.6)],
    "pad": [(X, ((1, 0), (0, 2))), (X, ((1, 1), (2, 0)), "reflect")],
    "quantile": [(X, 0.3, 1)],
    "reshape tile": [(X, (2, 6))],
    "take take_along_axis": [(X, INDICES, 0)],
    "where": [(Y > 0, X, Y)],
    "linalg.cholesky linalg.det linalg.inv linalg.norm": [(SQUARE,)],
    "linalg.solve": [(SQUARE, X)],
}
CALLS = [(name, args) for names, cases in CASES.items() for name in names.split() for args in cases]


@pytest.mark.parametrize(("name", "arguments"), CALLS, ids=[name for name, _ in CALLS])
def test_a_function_of_numpy(keras, name, arguments):
    def call(library, *values):
        path, _, as_list = name.partition(":")
        function = getattr(library.linalg if "." in path else library, path.rpartition(".")[2])
        return function(list(values)) if as_list else function(*values)

    expected = call(np, *arguments)
    traced = tl.function(lambda *values: call(keras.ops, *values))
    for found in call(keras.ops, *arguments), traced(*arguments):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        assert tuple(found.shape) == expected.shape


def test_dtypes_are_promoted_as_in_keras(keras):
    small, half = np.int8([1]), np.float16([1])
    results = keras.ops.add(small, 1), keras.ops.add(small, half), keras.ops.divide(small, small)
    assert [x.dtype.name for x in results] == ["int8", "float16", "float32"]


def test_control_flow_in_a_trace(keras):
    ops = keras.ops

    @tl.function
    def run(x):
        total, sums = ops.scan(lambda total, row: (total + row,) * 2, x[0] * 0, x)
        doubled = ops.fori_loop(0, 3, lambda _, y: 2 * y, total)
        return ops.cond(ops.sum(x) > 0, lambda: doubled, lambda: total), sums

    doubled, sums = run(X)
    np.testing.assert_allclose(sums, X.cumsum(0), rtol=1e-6)
    np.testing.assert_allclose([doubled, run(-X)[0]], np.outer([8, -1], X.sum(0)), rtol=1e-6)


def test_a_seed_generator_moves_on_in_a_trace(keras):
    generator = keras.random.SeedGenerator(1)
    draw = tl.function(lambda seed: keras.random.normal([2000], seed=seed or generator))
    first = draw(None).numpy()
    assert abs(first.std() - 1) < 0.1 and not np.allclose(first, draw(None))
    assert draw(5).equals(draw(5))


def test_a_transposed_tensor_has_no_mask(keras):
    masked = keras.layers.Masking()(np.float32([[[1], [0]]]))
    assert getattr(keras.layers.Permute((1, 2))(masked), "_keras_mask", None) is None
