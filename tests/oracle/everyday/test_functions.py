"""The everyday functions give TensorFlow's values and gradients, and take its arguments."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.core import nest
from tests.support.everyday_cases import BYTES, CASES, X
from tests.support.ops import assert_close

MODULES = ("math", "nn", "linalg", "image", "io", "strings", "random", "signal")
# TensorFlow has no gradient for these.
WITHOUT_GRADIENT = {"math.floordiv", "image.hsv_to_rgb", "bitcast", "linalg.slogdet"}


def arrays_of(results):
    parts = []
    for leaf in nest.flatten(results):
        is_ragged = isinstance(leaf, tf.RaggedTensor)
        parts += [leaf.values, leaf.row_splits] if is_ragged else [leaf]
    return parts


def as_numpy(tensor):
    tensor = tf.convert_to_tensor(tensor) if isinstance(tensor, tf.IndexedSlices) else tensor
    return np.array(tensor.numpy(), object if tensor.dtype.name == "string" else None)


def values_and_gradients(library, case):
    tensors = [library.constant(array) for array in case.arrays]
    sources = [x for x in tensors if x.dtype.is_floating or x.dtype.is_complex]
    with library.GradientTape() as tape:
        tape.watch(sources)
        results = arrays_of(case.call(library, tensors))
    targets = [y for y in results if y.dtype.is_floating or y.dtype.is_complex]
    is_area = case.path == "image.resize" and "area" in case.args[2:]
    if targets and sources and case.path not in WITHOUT_GRADIENT and not is_area:
        waves = [np.cos(np.arange(y.shape.num_elements())).reshape(y.shape) for y in targets]
        weights = [library.constant(w.astype(y.dtype.name)) for w, y in zip(waves, targets)]
        results += tape.gradient(targets, sources, weights, unconnected_gradients="zero")
    return [as_numpy(result) for result in results]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.path)
def test_values_and_gradients(case):
    expected = values_and_gradients(tf, case)
    for got, want in zip(values_and_gradients(tl, case), expected, strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want, 1e-4)


@pytest.mark.parametrize("module", MODULES)
def test_arguments_have_the_same_names_order_and_defaults(module):
    ours, theirs = getattr(tl, module), getattr(tf, module)
    shared = [name for name in dir(theirs) if inspect.isfunction(getattr(ours, name, None))]
    assert shared
    for name in shared:
        parameters = inspect.signature(getattr(ours, name)).parameters.values()
        positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        for got, want in zip(
            positional, inspect.signature(getattr(theirs, name)).parameters.values()
        ):
            assert got.name == want.name, name
            if got.name != "name" and isinstance(want.default, int | float | str | None):
                assert got.default == want.default, (name, got.name)


def test_seeds_give_the_same_numbers():
    def draws(library):
        library.random.set_seed(7)
        return [
            library.random.uniform([3]),
            library.random.normal([2, 2], 1.0, 3.0),
            library.random.uniform([4], 2, 9, "int32", seed=1),
            library.random.uniform([4], 2, 9, "int32", seed=1),
            library.random.truncated_normal([5]),
            library.random.shuffle(library.range(6)),
            library.random.categorical(X, 3),
            library.nn.dropout(library.constant(X), 0.5),
        ]

    try:
        for got, want in zip(draws(tl), draws(tf), strict=True):
            assert_close(got.numpy(), want.numpy())
    finally:
        tl.random.set_seed(None)
        tf.random.set_seed(None)


def test_codecs_and_examples():
    for encode, decode in (("encode_png", "decode_png"), ("encode_jpeg", "decode_jpeg")):
        data = getattr(tl.io, encode)(BYTES).item()
        expected = getattr(tf.io, decode)(data).numpy()
        assert_close(getattr(tl.io, decode)(data).numpy(), expected)
        assert_close(tl.io.decode_image(data).numpy(), expected)

    def parse(library):
        features = {
            "x": library.io.FixedLenFeature([2], library.float32),
            "n": library.io.FixedLenFeature([], library.int64, 4),
        }
        return library.io.parse_example([tl.io.encode_example({"x": [1.0, 2.0]})], features)

    for key, expected in parse(tf).items():
        assert_close(parse(tl)[key].numpy(), expected.numpy())
