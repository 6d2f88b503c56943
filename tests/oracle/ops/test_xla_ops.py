"""The `Xla*` ops of older jax2tf exports give what TensorFlow compiles them to."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as ops
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as data

import tensorlet as tl
from tests.support.ops import assert_close

X = np.random.default_rng(0).normal(size=(2, 6, 5, 4)).astype(np.float32)
STARTS = np.int32([[1, 0], [4, 3], [9, -1], [1, 0]])
ZERO = np.float32(0)


def of_scalars(function, *dtypes):
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes or ("float32",) * 2]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def places(x):
    return tf.broadcast_to(tf.range(4), tf.shape(x))


def dot(x):
    numbers = data.DotDimensionNumbers(
        lhs_contracting_dimensions=[3, 1],
        rhs_contracting_dimensions=[3, 1],
        lhs_batch_dimensions=[2],
        rhs_batch_dimensions=[2],
    )
    return [xla.dot_general(x, x + 1, numbers, use_v2=is_new) for is_new in (False, True)]


def convolution(x):
    numbers = data.ConvolutionDimensionNumbers(
        input_feature_dimension=3,
        input_spatial_dimensions=[1, 2],
        kernel_input_feature_dimension=0,
        kernel_output_feature_dimension=3,
        kernel_spatial_dimensions=[2, 1],
        output_feature_dimension=1,
        output_spatial_dimensions=[2, 3],
    )
    geometry = [2, 1], [[1, -1], [0, 2]], [1, 2], [2, 1]
    return [xla.conv(x, X[:, :3, :2], *geometry, numbers, 2, use_v2=new) for new in (False, True)]


def gather(x):
    numbers = data.GatherDimensionNumbers(
        offset_dims=[0, 2, 3], collapsed_slice_dims=[1], start_index_map=[1, 2], index_vector_dim=1
    )
    return xla.gather(x, STARTS, numbers, tf.stack([tf.shape(x)[0], 1, 2, 3]))


def scatter(x):
    numbers = data.ScatterDimensionNumbers(
        update_window_dims=[0, 2],
        inserted_window_dims=[1, 2],
        scatter_dims_to_operand_dims=[1, 2],
        index_vector_dim=1,
    )
    combiners = (lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a - b * b)
    return [xla.scatter(x, STARTS, x[:, 0, :4], of_scalars(f), numbers) for f in combiners]


def reduce(x):
    def argmax(a, i, b, j):
        wins = (a > b) | tf.not_equal(a, a)
        return tf.where(wins, a, b), tf.where(wins | tf.equal(a, b) & (i < j), i, j)

    reducer = of_scalars(argmax, *["float32", "int32"] * 2)
    pair = xla.variadic_reduce([x, places(x)], [np.float32(-np.inf), 0], [3], reducer)
    return [*pair, xla.reduce(x, ZERO, [0, 2], of_scalars(lambda a, b: a + b))]


def reduce_window(x):
    geometry = [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], [1, 1, 1, 1], [[0, 0], [1, 1]] * 2
    pools = ((ZERO, lambda a, b: a + b), (np.float32(-np.inf), lambda a, b: tf.maximum(a, b)))
    return [xla.reduce_window(x, first, of_scalars(f), *geometry) for first, f in pools]


def select_and_scatter(x):
    regions = of_scalars(lambda a, b: a >= b), of_scalars(lambda a, b: a + b)
    geometry = [1, 3, 1, 1], [1, 2, 1, 1], [[0, 0], [0, 1], [0, 0], [0, 0]]
    return xla.select_and_scatter(x, *geometry, x[:, :3], ZERO, *regions)


def sort(x):
    comparator = of_scalars(lambda a, b, i, j: a > b, "float32", "float32", "int32", "int32")
    pair = xla.variadic_sort([x, places(x)], 1, comparator, is_stable=True)
    return [*pair, xla.sort(x), *xla.key_value_sort(x, places(x))]


def spectra(x):
    square = tf.matmul(x, x, transpose_a=True)
    return xla.self_adjoint_eig(square, True, 50, 1e-7)[0], xla.svd(x, 100, 1e-7)[0]


def random_bits(x):
    state = tf.cast(tf.abs(x[0, 0, 0, :3]) * 99, tf.uint64)
    return [ops.xla_rng_bit_generator(n, state[: 4 - n], [3, 5], tf.uint32) for n in (1, 2)]


def others(x):
    return xla.einsum(x, x, "abcd,abed->ace"), xla.reduce_precision(x, 4, 3)


FUNCTIONS = [dot, convolution, gather, scatter, reduce, reduce_window, select_and_scatter, sort]


@pytest.mark.parametrize("function", [*FUNCTIONS, spectra, random_bits, others])
def test_agrees_with_tensorflow(function):
    traced = tf.function(function, autograph=False, jit_compile=True)
    concrete = traced.get_concrete_function(tf.TensorSpec([None, *X.shape[1:]], name="x"))
    content, names = concrete.graph.as_graph_def(), [y.name for y in concrete.outputs]
    for engine in ("reference", "compiled"):
        model = tl.load(content.SerializeToString(), engine=engine)
        for x in (X, X[:1]):
            found = model.run({"x": x}, outputs=names)
            for name, expected in zip(names, tf.nest.flatten(concrete(x)), strict=True):
                assert_close(found[name], expected.numpy(), 1e-4)
