"""One-operator .tflite models of the StableHLO operators, with the results that they must give."""

from typing import NamedTuple

import numpy as np

from tests.support.tflite import Subgraph, Tensor, constant, write

X = np.float32([[3, -1, 4, 1], [-5, 9, 2, -6], [5, 3, -5, 8]])
Y = np.float32([[2, 7, 1, 8], [2, 8, 1, 8], [2, 8, 4, 5]])
BITS = Y.astype(np.int32)


class Case(NamedTuple):
    content: bytes
    feeds: list
    expected: np.ndarray


def like(array):
    return Tensor(array.dtype.name, array.shape)


def region(name, dtype="float32", result=None, **options):
    """A function of two scalars. Without a name it gives the second."""
    a, b, y = Tensor(dtype), Tensor(dtype), Tensor(result or dtype)
    if name is None:
        return Subgraph([a, b], [b])
    return Subgraph([a, b], [y]).add(f"STABLEHLO_{name}", [a, b], [y], **options)


def case(name, operands, expected, body=None, **options):
    """Operands that are not tensors already are fed."""
    expected = np.asarray(expected)
    feeds = [np.asarray(x) for x in operands if not isinstance(x, Tensor)]
    tensors = [x if isinstance(x, Tensor) else like(np.asarray(x)) for x in operands]
    y = like(expected)
    main = Subgraph([x for x in tensors if x.data is None], [y])
    main.add(f"STABLEHLO_{name}", tensors, [y], **options, **({"body_subgraph": 1} if body else {}))
    return Case(write(main, *[body] if body else []), feeds, expected)


def scatter(body, starts, updates, expected):
    """Of whole rows, two at a time."""
    numbers = {"update_window_dims": [1, 2], "scatter_dims_to_operand_dims": [0]}
    operands = [X, np.int32(starts), np.float32(updates)]
    return case("SCATTER", operands, np.float32(expected), body, index_vector_dim=1, **numbers)


def reduce_window(body, initial, expected, **options):
    ones = dict.fromkeys(["window_strides", "base_dilations", "window_dilations"], (1, 1))
    options = ones | {"padding": [0] * 4} | options
    operands = [X, constant([float(initial)])]
    return case("REDUCE_WINDOW", operands, np.float32(expected), region(body), **options)


def _counting_loop():
    a, b, x, y, below = Tensor(), Tensor(), Tensor(), Tensor(), Tensor("bool")
    test = Subgraph([a], [below])
    test.add("STABLEHLO_COMPARE", [a, constant(50.0)], [below], comparison_direction="LT")
    doubled = Tensor()
    body = Subgraph([b], [doubled]).add("STABLEHLO_ADD", [b, b], [doubled])
    main = Subgraph([x], [y]).add("STABLEHLO_WHILE", [x], [y], cond_subgraph=1, body_subgraph=2)
    return Case(write(main, test, body), [np.array(3, "f")], np.array(96, "f"))


_UNARY = {
    "ABS": np.abs,
    "CBRT": np.cbrt,
    "COSINE": np.cos,
    "EXPONENTIAL": np.exp,
    "FLOOR": np.floor,
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "NEGATE": np.negative,
    "RSQRT": lambda x: x**-0.5,
    "TANH": np.tanh,
}
_BINARY = {
    "ADD": np.add,
    "DIVIDE": np.divide,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MULTIPLY": np.multiply,
    "POWER": np.power,
    "REMAINDER": np.fmod,
    "SUBTRACT": np.subtract,
}
_ON_BITS = {"AND": np.bitwise_and, "OR": np.bitwise_or, "SHIFT_LEFT": np.left_shift}

CASES = {
    **{name: case(name, [Y / 3], apply(Y / 3)) for name, apply in _UNARY.items()},
    **{name: case(name, [X, Y], apply(X, Y)) for name, apply in _BINARY.items()},
    **{name: case(name, [BITS + 3, BITS], f(BITS + 3, BITS)) for name, f in _ON_BITS.items()},
    "BROADCAST_IN_DIM": case(
        "BROADCAST_IN_DIM", [X], np.stack([X.T] * 2), broadcast_dimensions=[2, 1]
    ),
    "CLAMP": case("CLAMP", [-Y, X, Y], np.clip(X, -Y, Y)),
    "COMPARE": case("COMPARE", [X, Y], X >= Y, comparison_direction="GE"),
    "CONCATENATE": case("CONCATENATE", [X, Y], np.hstack([X, Y]), dimension=1),
    "CONVERT": case("CONVERT", [X / 2], (X / 2).astype(np.int32)),
    "CONVOLUTION": case(
        "CONVOLUTION",
        [X[None], Y[:2, :, None]],
        np.float32([[[(X[:2] * Y[:2]).sum()], [(X[1:] * Y[:2]).sum()]]]),
        window_strides=[1],
        **{f"{side}_feature_dimension": 2 for side in ("input", "output", "kernel_output")},
        **{f"{side}_spatial_dimensions": [1] for side in ("input", "output")},
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[0],
        feature_group_count=1,
        batch_group_count=1,
    ),
    "DOT_GENERAL": case(
        "DOT_GENERAL",
        [X, Y],
        X @ Y.T,
        lhs_contracting_dimensions=[1],
        rhs_contracting_dimensions=[1],
    ),
    "DYNAMIC_SLICE": case(
        "DYNAMIC_SLICE", [X, np.int32(9), np.int32(1)], X[1:, 1:3], slice_sizes=[2, 2]
    ),
    "DYNAMIC_UPDATE_SLICE": case(
        "DYNAMIC_UPDATE_SLICE", [X, Y[:1], np.int32(5), np.int32(0)], np.vstack([X[:2], Y[:1]])
    ),
    "GATHER": case(
        "GATHER",
        [X, np.int32([[2, 1], [0, 7], [-1, 0]])],
        np.stack([X[2, 1:3], X[0, 2:], X[0, :2]]),
        offset_dims=[1],
        collapsed_slice_dims=[0],
        start_index_map=[0, 1],
        index_vector_dim=1,
        slice_sizes=[1, 2],
    ),
    "IOTA": case("IOTA", [], np.float32([[0, 1, 2]] * 2), iota_dimension=1),
    "PAD": case(
        "PAD",
        [X[:2, :3], np.float32([7])],
        np.float32([[7, 7, 7, 7], [7, -1, 7, 4], [7, 9, 7, 2]]),
        edge_padding_low=[1, -1],
        edge_padding_high=[0, 0],
        interior_padding=[0, 1],
    ),
    "REDUCE": case("REDUCE", [X, constant(0.0)], X.sum(0), region("ADD"), dimensions=[0]),
    "REDUCE_WINDOW-dilated": reduce_window(
        "MAXIMUM", -9, [[5, 8]], window_dimensions=[2, 2], window_dilations=[2, 2]
    ),
    "REDUCE_WINDOW-padded with its initial value": reduce_window(
        "ADD",
        1,
        [[5, 4], [-3, 12], [7, -1]],
        window_dimensions=[1, 2],
        window_strides=[1, 2],
        padding=[0, 0, 1, 0],
    ),
    "RESHAPE": case("RESHAPE", [X], X.reshape(2, 6)),
    "SCATTER-add": scatter(
        region("ADD"), [[0], [1]], [Y[:2], Y[1:]], [X[0] + Y[0], X[1] + 2 * Y[1], X[2] + Y[2]]
    ),
    "SCATTER-replace": scatter(region(None), [[1]], [Y[:2]], [X[0], *Y[:2]]),
    "SCATTER-beyond the end": scatter(region("ADD"), [[2]], [Y[:2]], [*X[:2], X[2] + Y[0]]),
    "SELECT": case("SELECT", [X > 0, X, Y], np.where(X > 0, X, Y)),
    "SLICE": case(
        "SLICE", [X], X[1:, ::3], start_indices=[1, 0], limit_indices=[3, 4], strides=[1, 3]
    ),
    "SORT": case(
        "SORT",
        [X],
        -np.sort(-X, 0),
        region("COMPARE", result="bool", comparison_direction="GT"),
        dimension=0,
    ),
    "TRANSPOSE": case("TRANSPOSE", [X], X.T, permutation=[1, 0]),
    "WHILE": _counting_loop(),
}
