import io
import zipfile

import numpy as np
import pytest

from tensorlet import errors
from tensorlet.formats.tflite import values
from tensorlet.formats.tflite.metadata import read_metadata
from tensorlet.formats.tflite.reader import read
from tests.support import tflite_models as models
from tests.support.tflite import Blocks, Subgraph, Tensor, constant, model_table, serialize, write


def only_tensor(tensor):
    return read(write(Subgraph([], [tensor]))).subgraphs[0].tensors[0]


def test_weights_are_read_only_views_of_the_file():
    content = models.dense()
    weights = values.stored_array(read(content).subgraphs[0].tensors[2])
    assert weights.tolist() == [[1, 0, 1], [0, 1, 1]]
    assert np.shares_memory(weights, np.frombuffer(content, np.uint8))
    assert not weights.flags.writeable


def test_absent_options_take_their_defaults():
    x = Tensor()
    table = model_table(Subgraph().add("CONV_2D", [x, None], [x], stride_w=3))
    (operator,) = read(serialize(table)).subgraphs[0].operators
    assert operator.inputs == (0, -1)
    assert {"padding": "SAME", "dilation_h": 1, "stride_w": 3}.items() <= operator.options.items()


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ({0: ("b", 3)}, "CONV_2D"),
        ({3: ("i", 3)}, "CONV_2D"),
        ({0: ("b", 127), 3: ("i", 150)}, "GELU"),
        ({0: ("b", 127), 3: ("i", 999)}, "BUILTIN_999"),
    ],
)
def test_the_opcode_is_the_larger_of_two_fields(code, name):
    table = model_table(Subgraph().add("NEG", [], [])) | {1: [code]}
    assert read(serialize(table)).subgraphs[0].operators[0].name == name


def test_a_buffer_may_lie_past_the_flatbuffer_and_be_unaligned():
    table = model_table(Subgraph([], [constant([0.0, 0.0])]))
    table[4][1] = {1: ("Q", 1001), 2: ("Q", 8)}
    content = serialize(table).ljust(1001) + np.float32([1, 2]).tobytes()
    assert values.stored_array(read(content).subgraphs[0].tensors[0]).tolist() == [1, 2]
    with pytest.raises(errors.DataLossError, match="cut off"):
        read(content[:-1])


def test_every_cut_is_noticed():
    content = models.counter()
    # The last bytes may be only padding.
    for length in range(0, len(content) - 16, 3):
        with pytest.raises(errors.DataLossError):
            read(content[:length])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (Tensor(shape=(3,), data=bytes(8)), "takes 12 bytes"),
        (Tensor(shape=(-5,)), "impossible shape"),
        (Tensor(shape=(1 << 30, 1 << 30)), "impossible shape"),
        (Tensor("int8", (2, 3), scale=[1, 2], axis=1), "2 scales for axis 1"),
        (Tensor(extra={2: ("I", 7)}), "buffer 7"),
    ],
)
def test_an_impossible_tensor_is_refused(tensor, message):
    with pytest.raises(errors.DataLossError, match=message):
        only_tensor(tensor)


@pytest.mark.parametrize(
    ("bits", "signed", "expected"),
    [(4, True, [-2, 7, -8]), (4, False, [14, 7, 8]), (2, True, [-2, -1, -1, 1, 0])],
)
def test_packed_values_come_lowest_bits_first(bits, signed, expected):
    assert (
        values.unpack_bits(np.uint8([0x7E, 0x08]), bits, signed, len(expected)).tolist() == expected
    )


def test_strings_are_a_count_then_offsets_then_bytes():
    data = np.int32([2, 16, 18, 18]).tobytes() + b"a\0"
    strings = values.decode_strings(data, (2,))
    assert strings.tolist() == [b"a\0", b""]
    assert values.encode_strings(strings) == data
    for damaged in (data[:-1], data[:9], b"\3" + data[1:]):
        with pytest.raises(errors.DataLossError):
            values.decode_strings(damaged, (2,))


def test_sparse_blocks_find_their_places():
    tensor = only_tensor(models.sparse_tensor())
    assert values.sparse_positions(tensor, tensor.sparsity).tolist() == [2, 3, 6, 7]


@pytest.mark.parametrize("details", [{"indices": [2]}, {"segments": [0, 2, 1]}, {"segments": []}])
def test_damaged_sparse_indices_are_refused(details):
    tensor = only_tensor(models.sparse_tensor(**details))
    with pytest.raises(errors.DataLossError, match="sparse"):
        values.sparse_positions(tensor, tensor.sparsity)


def test_metadata_gives_normalisation_and_packed_labels():
    normalization = {0: ("B", 1), 1: {0: np.float32([127.5]), 1: np.float32([2])}}
    files = [{0: "about.txt", 2: ("b", 1)}, {0: "labels.txt", 2: ("b", 2)}]
    graph = {2: [{0: "image", 4: [normalization]}], 3: [{6: files}]}
    packed = {"TFLITE_METADATA": serialize({0: "Pets", 3: [graph]}, b"M001")}
    content = write(Subgraph(), metadata=packed)
    stream = io.BytesIO(content)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "\ufeffcat\r\n\r\nchien é\n")
    metadata = read_metadata(read(stream.getvalue()))
    assert metadata.name == "Pets"
    assert (metadata.inputs[0].mean, metadata.inputs[0].std) == ((127.5,), (2,))
    assert metadata.outputs[0].labels == ("cat", "", "chien é")
    assert read_metadata(read(content)).outputs[0].labels == ()
    assert read_metadata(read(models.dense())) is None


def tables_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tables_in(item)


def test_a_field_beyond_the_schema_is_refused_in_every_table():
    x = Tensor(name="x", scale=1)
    blocks = constant([[1]], "int8", blocks=Blocks((1, 1), constant([[1.0]])))
    graph = Subgraph([x], [x]).add("NEG", [blocks, models.sparse_tensor()], [])
    root = model_table(graph, signatures={"main": 0}, metadata={"a": b"b"})
    root |= {8: [{0: "weights"}], 9: [{0: ("I", 5)}]}
    read(serialize(root))
    for table in tables_in(root):
        table[20] = ("i", 1)
        with pytest.raises(errors.UnimplementedError, match="field number 20"):
            read(serialize(root))
        del table[20]


@pytest.mark.parametrize(
    ("quantization", "error", "message"),
    [
        ({4: ("B", 3), 5: {}}, errors.UnimplementedError, "MultiAxis"),
        ({4: ("B", 4), 5: {}}, errors.UnimplementedError, "quantisation number 4"),
        ({4: ("B", 2), 5: {3: np.int32([2])}}, errors.DataLossError, r"blocks of \[2\]"),
        ({4: ("B", 2), 5: {3: np.int32([1, 0])}}, errors.DataLossError, r"blocks of \[1, 0\]"),
    ],
)
def test_unknown_or_impossible_quantisation_is_refused(quantization, error, message):
    with pytest.raises(error, match=message):
        only_tensor(Tensor("int8", (2, 2), extra={4: quantization}))
