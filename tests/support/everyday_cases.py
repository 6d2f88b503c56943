"""Calls of the everyday functions, spelt so that tensorlet and TensorFlow both take them."""

import functools
from typing import NamedTuple

import numpy as np

from tensorlet.core import nest

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


def fractions(*shape):
    return rng.uniform(0.1, 0.9, shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def texts(*values):
    return np.array(values, object)


class Case(NamedTuple):
    path: str
    args: tuple
    kwargs: dict

    @property
    def arrays(self):
        """The arguments that go in as tensors."""
        return [leaf for leaf in nest.flatten(self.args) if isinstance(leaf, np.ndarray)]

    def call(self, library, tensors):
        remaining = iter(tensors)
        args = nest.map_leaves(
            lambda leaf: next(remaining) if isinstance(leaf, np.ndarray) else leaf, self.args
        )
        return functools.reduce(getattr, self.path.split("."), library)(*args, **self.kwargs)


def case(path, *args, **kwargs):
    return Case(path, args, kwargs)


def each(module, names, *args, **kwargs):
    return [Case(f"{module}.{name}".lstrip("."), args, kwargs) for name in names.split()]


X, Y, P, CUBE = floats(3, 4), floats(3, 4), fractions(3, 4), floats(2, 3, 4)
MASK = X > 0
COMPLEX = (floats(3, 4) + 1j * floats(3, 4)).astype(np.complex64)
SQUARE = floats(2, 3, 3) + 3 * np.eye(3, dtype=np.float32)
DEFINITE = SQUARE @ SQUARE.transpose(0, 2, 1)
IMAGES = fractions(2, 6, 7, 3)
BYTES = rng.integers(0, 256, (6, 7, 3), np.uint8)
WORDS = texts(b" Ab,c ", b"", "dé,f,g".encode())
REDUCTIONS = "reduce_sum reduce_mean reduce_prod reduce_max reduce_min reduce_logsumexp"
METHODS = ("bilinear", "nearest", "bicubic", "area", "lanczos3", "gaussian", "mitchellcubic")

CREATION = [
    case("constant", [1, 2, 3, 4], shape=[2, 2]),
    case("constant", 7, "float64", [2, 1]),
    case("convert_to_tensor", [X, Y]),
    case("convert_to_tensor", [1, 2], dtype_hint="float32"),
    case("convert_to_tensor", [1.5], dtype_hint="int32"),
    case("cast", X * 3, "int32"),
    case("cast", 1.5, "float64"),
    case("bitcast", X, "int32"),
    case("fill", [2, 3], np.array(1.5, np.float32)),
    *each("", "zeros ones", [2, 0, 3]),
    *each("", "zeros ones", [], "bool"),
    case("zeros", 2, "string"),
    *each("", "zeros_like ones_like", X),
    *each("", "zeros_like ones_like", X, "int64"),
    case("range", 5),
    case("range", 1, 2, 0.25),
    case("range", ints(7), 0, -2, "float32"),
    case("linspace", 0.0, 1.0, 5),
    case("linspace", 0, 10, 1),
    case("linspace", X[0], Y[0], 3, axis=-1),
    case("eye", 2, 3, [2], "int32"),
    case("eye", 3),
    case("one_hot", ints([0, 2, -1]), 3),
    case("one_hot", ints([0, 2]), 3, 5, -1, 0),
    case("sequence_mask", ints([1, 3, 0])),
    case("sequence_mask", ints([1, 3]), 2, "float32"),
    case("meshgrid", X[0], X[:, 0], Y[0, :2]),
    case("meshgrid", X[0], X[:, 0], indexing="ij"),
]

ARRAYS = [
    *each("", "shape size rank identity stop_gradient transpose", CUBE),
    case("ensure_shape", X, [None, 4]),
    case("reshape", CUBE, [-1, 6]),
    case("reshape", X[:1, :1], []),
    case("transpose", COMPLEX, [1, 0], True),
    case("expand_dims", X, -2),
    case("squeeze", CUBE[:1, :1], 1),
    case("broadcast_to", X, [2, 3, 4]),
    case("concat", [X, Y], -1),
    case("stack", [X, Y], 1),
    case("unstack", CUBE, 3, 1),
    case("split", X, 2, 1),
    case("split", X, [1, -1]),
    case("tile", X, [2, 1]),
    case("repeat", X, 2),
    case("repeat", X, 3, -1),
    case("repeat", X, [2, 0, 1], 0),
    case("reverse", CUBE, [0, -1]),
    case("roll", X, [1, -2], [0, 1]),
    case("pad", X, [[1, 0], [2, 1]]),
    case("pad", X, [[1, 0], [2, 1]], "reflect"),
    case("pad", X, [[1, 0], [2, 1]], constant_values=2.5),
    case("slice", X, [1, 1], [-1, 2]),
    case("strided_slice", CUBE, [1, 0], [2, 3], shrink_axis_mask=1),
    case("gather", X, ints([[2, 0], [2, 1]])),
    case("gather", CUBE, ints([[2], [0]]), batch_dims=1),
    case("gather", X, 1, axis=-1),
    case("gather_nd", CUBE, ints([[1, 2], [0, 0]])),
    case("gather_nd", CUBE, ints([[[1], [2]], [[0], [0]]]), 1),
    case("boolean_mask", X, MASK),
    case("boolean_mask", CUBE, MASK[:, 0] | [True, False, False], 1),
    case("where", MASK),
    case("where", MASK, X, 0.0),
    case("scatter_nd", ints([[1], [1], [3]]), X, [5, 4]),
    *each("", "tensor_scatter_nd_update tensor_scatter_nd_add", X, ints([[1]]), Y[:1]),
    case("unique", ints([3, 1, 3, 2])),
    *each("", "sort argsort", CUBE),
    *each("", "sort argsort", CUBE, 0, "DESCENDING"),
    *each("", "sort argsort", ints([3, -(2**31), 3, 0])),
    case("searchsorted", np.sort(X), Y),
    case("searchsorted", ints([1, 2, 2, 5]), ints([2, 9]), "right"),
    case("clip_by_value", X, -0.5, 0.25),
    case("clip_by_norm", X, 1.5, [1]),
    case("clip_by_norm", X * 0, 1.5),
    case("clip_by_global_norm", [X, CUBE], 2.0),
]

MATH = [
    *each("math", "abs negative sign square exp expm1 sin cos tan atan sinh cosh tanh asinh", X),
    *each("math", "sigmoid log_sigmoid softplus erf erfc floor ceil round is_nan is_inf", X),
    *each("math", "is_finite real imag conj angle l2_normalize argmax argmin cumsum", X),
    *each("math", "sqrt rsqrt reciprocal log log1p asin acos atanh lgamma digamma cumprod", P),
    case("math.acosh", P + 1),
    *each("math", "abs real imag conj angle reduce_variance l2_normalize", COMPLEX),
    *each("math", "add subtract multiply divide truediv divide_no_nan multiply_no_nan", X, P),
    *each("math", "floordiv floormod mod maximum minimum squared_difference xlogy atan2", X, P),
    *each("math", "equal not_equal less less_equal greater greater_equal", ints([1, 2, 3]), 2),
    *each("math", "logical_and logical_or logical_xor", MASK, Y > 0),
    case("math.logical_not", MASK),
    case("pow", P, X),
    case("divide", ints([1, 7]), 2),
    case("add", WORDS, "!"),
    case("add", 1, 2),
    case("add_n", [X, Y, P]),
    case("complex", X, Y),
    *each("math", f"{REDUCTIONS} reduce_variance reduce_std count_nonzero", CUBE),
    *each("math", f"{REDUCTIONS} reduce_variance reduce_std count_nonzero", CUBE, [0, -1], True),
    case("reduce_logsumexp", CUBE * 100, 1),
    case("reduce_sum", X[0, 0, ...]),
    *each("", "reduce_all reduce_any", MASK, 0),
    case("argmax", CUBE, -1, "int32"),
    case("math.top_k", X, 2),
    case("math.in_top_k", ints([0, 1, 3]), X, 2),
    case("cumsum", X, 1, True, True),
    *each("math", "segment_sum segment_mean", X, ints([0, 0, 2])),
    case("math.unsorted_segment_sum", X, ints([2, -1, 2]), 4),
]

LINALG = [
    case("matmul", X, Y, True),
    case("matmul", CUBE, Y, transpose_b=True),
    case("matmul", COMPLEX, COMPLEX, adjoint_a=True),
    case("matmul", COMPLEX[None], COMPLEX, transpose_a=True),
    case("linalg.matvec", CUBE, X[0]),
    case("tensordot", CUBE, X, 2),
    case("tensordot", X[0], Y[0], 0),
    case("tensordot", CUBE, X, [[-1], [1]]),
    case("einsum", "bij,kj->bik", CUBE, X),
    case("einsum", "...ij,kj,ka", CUBE, X, Y),
    case("linalg.matrix_transpose", CUBE),
    case("norm", X),
    case("norm", COMPLEX, axis=0),
    *[case("norm", CUBE, order, 1) for order in (1, 3, np.inf)],
    *[case("norm", CUBE, order, (2, 0), True) for order in (1, 2, np.inf, "fro")],
    case("linalg.global_norm", [X, CUBE]),
    case("linalg.diag", X, k=1),
    case("linalg.diag_part", CUBE),
    case("linalg.set_diag", X, Y[:, 0]),
    case("linalg.band_part", X, 0, -1),
    *each("linalg", "trace det slogdet inv", SQUARE),
    *each("linalg", "solve triangular_solve", SQUARE, CUBE),
    case("linalg.cholesky", DEFINITE),
    case("linalg.svd", X, compute_uv=False),
    case("linalg.cross", X[:, :3], Y[:, :3]),
]

NN = [
    *each("nn", "relu relu6 leaky_relu elu selu softsign silu gelu softmax log_softmax", X * 4),
    case("nn.gelu", X, True),
    case("nn.silu", X, 2.0),
    *each("nn", "softmax log_softmax", CUBE, 1),
    case("nn.bias_add", CUBE, X[0]),
    case("nn.conv1d", CUBE, floats(2, 4, 5), 2, "SAME"),
    case("nn.conv2d", IMAGES, floats(3, 2, 3, 4), [2, 1], "SAME"),
    case("nn.conv2d", IMAGES, floats(2, 2, 3, 4), 1, [[0, 0], [1, 2], [0, 1], [0, 0]]),
    case("nn.conv3d", IMAGES[None], floats(2, 2, 2, 3, 2), [1, 1, 2, 2, 1], "VALID"),
    case("nn.conv2d_transpose", IMAGES, floats(3, 3, 2, 3), [2, 12, 14, 2], 2),
    case("nn.depthwise_conv2d", IMAGES, floats(2, 2, 3, 2), [1] * 4, "SAME", dilations=[2, 2]),
    *each("nn", "max_pool avg_pool max_pool2d avg_pool2d", IMAGES, 3, 2, "SAME"),
    *each("nn", "max_pool avg_pool", CUBE, 2, 1, "VALID"),
    *each("nn", "max_pool avg_pool", IMAGES[None], 2, 2, "SAME", "NDHWC"),
    case("nn.depth_to_space", CUBE[None], 2),
    case("nn.space_to_depth", IMAGES[:, :, :6], 2),
    case("nn.moments", CUBE, [0, 1]),
    case("nn.batch_normalization", CUBE, X[0], P[0], Y[0], Y[1], 1e-3),
    case("nn.batch_normalization", CUBE, X[0], P[0], None, None, 1e-3),
    case("nn.embedding_lookup", X, ints([[2, 0], [2, 1]]), 1.0),
    case("nn.l2_loss", X),
    case("nn.softmax_cross_entropy_with_logits", P / P.sum(0), X, 0),
    case("nn.sparse_softmax_cross_entropy_with_logits", ints([0, 3, 1]), X),
    case("nn.sparse_softmax_cross_entropy_with_logits", ints([[0, 3, 1], [2, 2, 2]]), CUBE),
    case("nn.sigmoid_cross_entropy_with_logits", P, X * 50 * MASK),
]

IMAGE = [
    *[case("image.resize", IMAGES, [4, 9], method) for method in METHODS],
    case("image.resize", BYTES, [3, 3], antialias=True),
    case("image.resize", BYTES, [4, 20], "nearest", True),
    case("image.resize_with_pad", IMAGES, 5, 11),
    case("image.crop_to_bounding_box", BYTES, 1, 2, 3, 4),
    case("image.pad_to_bounding_box", IMAGES, 1, 2, 8, 9),
    case("image.resize_with_crop_or_pad", BYTES, 3, 10),
    case("image.central_crop", IMAGES, 0.5),
    case("image.crop_and_resize", IMAGES, P, ints([1, 0, 1]), [2, 3]),
    *each("image", "flip_left_right flip_up_down transpose rgb_to_grayscale", BYTES),
    *each("image", "rgb_to_grayscale rgb_to_hsv per_image_standardization", IMAGES),
    case("image.hsv_to_rgb", IMAGES),
    *[case("image.rot90", BYTES, turns) for turns in (0, 1, 2, -1)],
    *[case("image.convert_image_dtype", BYTES, dtype) for dtype in ("float32", "int16", "int8")],
    case("image.convert_image_dtype", X, "uint8", True),
    case("image.grayscale_to_rgb", BYTES[..., :1]),
    *each("image", "adjust_brightness adjust_contrast", BYTES, 0.3),
    case("image.non_max_suppression", np.sort(fractions(9, 4)), fractions(9), 4, 0.1),
]

TEXT = [
    *each("strings", "length lower upper strip reduce_join", WORDS),
    case("strings.as_string", X, 2),
    case("strings.to_number", texts(b"1.5", b"-2")),
    case("strings.to_hash_bucket_fast", WORDS, 100),
    case("strings.substr", WORDS, 0, 2, "UTF8_CHAR"),
    case("strings.join", [WORDS, "x"], "-"),
    case("strings.split", WORDS[0:1].reshape(())),
    case("strings.split", WORDS, ","),
    case("strings.regex_replace", WORDS, "(.),", r"\1\1"),
    case("strings.regex_full_match", WORDS, ".*g"),
    case("io.encode_base64", WORDS),
    case("io.decode_base64", texts(b"YWI")),
    case("io.decode_raw", texts(b"abcd"), "int16"),
    case("io.decode_raw", WORDS, "uint8", fixed_length=3),
]

SIGNAL = [
    *each("signal", "fft ifft fft2d ifft2d irfft", COMPLEX),
    case("signal.rfft", X),
    case("signal.rfft", X, [7]),
    case("signal.irfft", COMPLEX, [9]),
    *[case("signal.hann_window", length) for length in (1, 5, 6)],
    case("signal.hamming_window", 6, False),
    case("signal.frame", floats(2, 11), 4, 3),
    case("signal.frame", floats(11, 2), 4, 3, True, 1.0, 0),
    case("signal.frame", X, 9, 2),
    case("signal.frame", floats(2, 23), 6, 4),
    case("signal.frame", floats(23, 2), 6, 9, True, 1.0, 0),
    case("signal.frame", floats(2, 3), 8, 4),
    case("signal.stft", floats(2, 40), 12, 5),
    case("signal.linear_to_mel_weight_matrix", 5, 17),
    case("signal.mfccs_from_log_mel_spectrograms", CUBE),
    case("random.stateless_uniform", [2, 3], [1, 2], -1.0, 3.0),
    case("random.stateless_uniform", [5], [1, 2], 0, 9, "int32"),
    case("random.stateless_normal", [2, 3], [1, 2], 1.0, 2.0),
]

CASES = CREATION + ARRAYS + MATH + LINALG + NN + IMAGE + TEXT + SIGNAL
