"""Each field of LiteRT's schema is read, or is known to change no result."""

import inspect
import re
from collections import defaultdict

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from tensorlet.formats.tflite import reader, schema
from tensorlet.formats.tflite.flatbuffer import Table
from tests.support import tflite_models as models
from tests.support.tflite import Blocks, Subgraph, Tensor, constant, model_table, serialize

UNREAD = {
    "CustomQuantization.Custom": "LiteRT uses the scales beside it",
    "Model.MetadataBuffer": "replaced by Metadata",
    "Operator.CustomOptionsFormat": "there is one format",
    "Operator.DebugMetadataIndex": "for debuggers",
    "Operator.MutatingVariableInputs": "each operator knows which of its inputs are state",
    "OperatorCode.Version": "it follows from the dtypes and options, which are read",
    "QuantizationParameters.Max": "for converters",
    "QuantizationParameters.Min": "for converters",
    "SubGraph.DebugMetadataIndex": "for debuggers",
    "Tensor.HasRank": "shapes come from the inputs",
    "Tensor.VariantTensors": "a list knows its own elements",
}
NEVER_OPENED = {"VariantSubType", "CustomQuantization"}
REFUSED = {"MultiAxisQuantization", "CallOptions", "ConcatEmbeddingsOptions"}
"""So are the options of the StableHLO operators that have no rule."""

CODES = {"Bool": "?", "Int8": "b", "Int32": "i", "Uint32": "i", "Int64": "q", "Float32": "f"}


@pytest.fixture(scope="module")
def tables():
    """Each table's fields by slot, as (name, type, default)."""
    source = inspect.getsource(litert)
    found = {name: {} for name in re.findall(r"def (\w+)Start\(builder\)", source)}
    adder = r"def (\w+?)Add(\w+)\(builder, \w+\):\s+builder.Prepend(\w+)Slot\((\d+), .*, (\S+)\)"
    for table, name, kind, slot, default in re.findall(adder, source):
        found[table][int(slot)] = name, kind, float({"True": 1, "False": 0}.get(default, default))
    assert sum(map(len, found.values())) == len(re.findall(r"builder.Prepend\w+Slot\(", source))
    return found


def names(enum):
    return {number: name for name, number in vars(enum).items() if isinstance(number, int)}


def option_tables():
    unions = names(litert.BuiltinOptions), names(litert.BuiltinOptions2)
    return {unions[x.in_second_union][x.number]: x.fields for x in schema.OPTIONS.values()}


def test_enums_have_no_new_members():
    assert tuple(names(litert.BuiltinOperator).values()) == schema.OPERATORS
    assert tuple(name.lower() for name in names(litert.TensorType).values()) == schema.TYPES
    assert list(names(litert.QuantizationDetails)) == [0, 1, 2, 3]


def test_every_table_is_known_with_all_its_fields(tables):
    counts = schema.SLOT_COUNTS | {name: len(fields) for name, fields in option_tables().items()}
    for name, fields in tables.items():
        if name in counts or not (name in NEVER_OPENED | REFUSED or name.startswith("Stablehlo")):
            assert max(fields, default=-1) + 1 == counts.get(name, 0), name


def test_options_have_the_types_and_defaults_of_the_schema(tables):
    for table, ours in option_tables().items():
        for slot, (name, kind, default) in tables[table].items():
            if kind == "UOffsetTRelative":
                assert len(ours[slot].type) > 1, f"{table}.{name}"
            elif table != "ShapeOptions":  # LiteRT takes an absent type for int32.
                assert (ours[slot].type, ours[slot].default) == (CODES[kind], default), name


def file_with_every_table():
    x, external = Tensor(name="x", scale=1), Tensor(shape=(1,), extra={10: ("I", 5)})
    blocks = constant([[1]], "int8", name="b", blocks=Blocks((1, 1), constant([[1.0]])))
    sparse = [models.sparse_tensor() for _ in range(3)]
    for number, (tensor, dtype) in enumerate(zip(sparse, ("i4", "u2", "u1")), start=1):
        tensor.extra[6][2][1] |= {2: ("B", number), 3: {0: np.array([0, 1], dtype)}}
    graph = Subgraph([x], [x]).add("Mine", [external, blocks, *sparse], [], custom=b"a")
    graph.add("STABLEHLO_CASE", [], []).add("ADD", [], [])
    graph.operators[0][1].update({9: ("Q", 2), 10: ("Q", 1)})
    graph.add("Mine", [], [], custom=b"a")
    table = model_table(graph, signatures={"main": 0}, metadata={"a": b"b"})
    table[4].append({1: ("Q", 2), 2: ("Q", 1)})
    return serialize(table | {8: [{0: "weights"}], 9: [{0: ("I", 5), 3: ("Q", 4)}]})


def test_every_field_outside_the_options_is_read_or_harmless(tables, monkeypatch):
    asked, known, field = defaultdict(set), reader._known, Table._field

    def tag(table, kind):
        table.kind = kind
        return known(table, kind)

    def note(table, slot):
        asked[getattr(table, "kind", None)].add(slot)
        return field(table, slot)

    monkeypatch.setattr(reader, "_known", tag)
    monkeypatch.setattr(Table, "_field", note)
    reader.read(file_with_every_table(), lambda name: bytes(4))
    unread = {
        f"{table}.{name}"
        for table in [*schema.SLOT_COUNTS, "CustomQuantization"]
        for slot, (name, _, _) in tables[table].items()
        if slot not in asked[table]
    }
    assert unread == set(UNREAD)
