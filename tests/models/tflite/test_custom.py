"""Flex ops, custom operators, and builtins that LiteRT cannot check here."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tl
from tests.support.ops import run_op
from tests.support.tflite import Subgraph, Tensor, constant, one_operator, write

SAME, VALID = 1, 2


def run(name, inputs, output_dtypes=("float32",), /, **options):
    """The results of one operator on constants."""
    tensors = [constant(value) for value in inputs]
    content = one_operator(name, tensors, [Tensor(dtype) for dtype in output_dtypes], **options)
    results = list(tl.load(content, engine="reference").run().values())
    return results if len(results) > 1 else results[0]


def flex_options(op_type, *inputs, **attrs):
    node = tl.Graph().add_operation(op_type, inputs, attrs).node_def.SerializeToString()
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op_type)
        # The node is stored as a string, though it is not text.
        builder._WriteBlob(node, append_zero=True, type_=flexbuffers.Type.STRING)
    return bytes(builder.Finish())


def test_a_flex_op_is_the_node_that_it_carries():
    words = [[b"a", b"b"], [b"c", b"d"]]
    options = flex_options("StringJoin", words, separator=b"\xff")
    assert run("FlexStringJoin", words, ["string"], custom=options).tolist() == [
        b"a\xffc",
        b"b\xffd",
    ]


@pytest.mark.parametrize("options", [b"", b"\x01\x02\x03", flex_options("Erf", 1.0)[:-9]])
def test_damaged_flex_options_are_reported(options):
    with pytest.raises(tl.errors.DataLossError, match="FlexErf"):
        run("FlexErf", [1.0], custom=options)


def test_a_custom_operator_with_a_tensorflow_name_is_that_op():
    assert run("Atan", [1.0], custom={"T": 0}) == pytest.approx(np.pi / 4)


def test_a_user_supplies_a_custom_operator():
    tl.register_op("LiteTestScale", lambda x, factor: x * factor, outputs={"y": tl.float32})
    assert run("LiteTestScale", [2.0], custom={"factor": 1.5}) == 3


def test_operators_that_cannot_run_are_named_together_and_stop_only_their_runs():
    x, fine, sorted_, odd = (Tensor(name=name) for name in ("x", "fine", "sorted", "odd"))
    graph = Subgraph([x], [fine, sorted_, odd]).add("NEG", [x], [fine])
    model = tl.load(
        write(graph.add("CONCAT_EMBEDDINGS", [x], [sorted_]).add("Unheard", [x], [odd]))
    )
    assert model.run({"x": 1}, outputs=["fine"]) == {"fine": -1}
    with pytest.raises(tl.errors.UnimplementedError, match=r"CONCAT_EMBEDDINGS.*Unheard"):
        model.run({"x": 1})


def test_an_edge_tpu_model_says_which_file_to_use():
    with pytest.raises(tl.errors.UnimplementedError, match="from before its compilation"):
        run("edgetpu-custom-op", [1.0], custom=b"\x00" * 9)


def test_mediapipe_pooling_remembers_places_and_unpooling_restores_them():
    image = np.float32([[1, 5, 2, 0], [3, 4, -1, 7]]).reshape(1, 2, 4, 1)
    options = struct.pack("<10i", SAME, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    largest, places = run("MaxPoolingWithArgmax2D", [image], ["float32"] * 2, custom=options)
    assert largest.ravel().tolist() == [5, 7]
    assert_allclose(places.ravel(), [1.1, 3.1])
    restored = run("MaxUnpooling2D", [largest, places], custom=options)
    assert_array_equal(restored, np.where(image >= 5, image, 0))


@pytest.mark.parametrize(
    ("padding", "row", "expected"),
    [(VALID, [1, 2, 3], [1, 10, 2, 20, 3, 30]), (SAME, [1, 2, 3], [1, 10, 2, 20, 3])],
)
def test_mediapipe_transposed_convolution(padding, row, expected):
    inputs = [np.float32(row).reshape(1, 1, -1, 1), np.float32([1, 10]).reshape(1, 1, 2, 1), [0.5]]
    y = run("Convolution2DTransposeBias", inputs, custom=struct.pack("<3i", padding, 2, 1))
    assert_array_equal(y.ravel() - 0.5, expected)


def test_audio_operators_read_their_options():
    samples = np.sin(np.arange(300, dtype=np.float32)).reshape(-1, 1)
    attrs = {"window_size": 256, "stride": 20, "magnitude_squared": True}
    spectrogram = run("AudioSpectrogram", [samples], custom=attrs)
    assert_array_equal(spectrogram, run_op("AudioSpectrogram", samples, **attrs))
    attrs = {"upper_frequency_limit": 3000, "lower_frequency_limit": 40}
    attrs |= {"filterbank_channel_count": 8, "dct_coefficient_count": 5}
    mfcc = run("Mfcc", [spectrogram, [8000]], custom=attrs)
    assert_array_equal(mfcc, run_op("Mfcc", spectrogram, 8000, **attrs))


def test_skip_grams_come_longest_first():
    options = {"ngram_size": 2, "max_skip_size": 1, "include_all_ngrams": True}
    grams = run("SKIP_GRAM", [[b"a b  c d"]], ["string"], **options)
    assert b",".join(grams) == b"a b,a c,a,b c,b d,b,c d,c,d"


def test_random_operators_draw_anew_in_each_run():
    uniform = tl.load(one_operator("RANDOM_UNIFORM", [constant([50])], [Tensor(name="y")], seed=1))
    first, second = uniform.run()["y"], uniform.run()["y"]
    assert ((first >= 0) & (first < 1) & (first != second)).all()
    assert run("MULTINOMIAL", [[[-99.0, 0.0]], 3], ["int64"]).tolist() == [[1, 1, 1]]
