import copy
import pickle

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tensorlet.ops.state.hash_tables import MutableTable, StaticTable
from tests.support.state import run

WORDS_TO_IDS = {"key_dtype": tl.string, "value_dtype": tl.int64}
MISSING = np.int64(-1)
both_versions = pytest.mark.parametrize("version", ["", "V2"])


def call(name, version, *inputs, **attrs):
    return getattr(raw, name + version)(*inputs, **attrs)


@both_versions
@pytest.mark.parametrize("fill", ["InitializeTable", "LookupTableImport"])
def test_static_table(session, version, fill):
    table = call("HashTable", version, key_dtype=tl.int64, value_dtype=tl.string)
    found = call("LookupTableFind", version, table, np.int64([[9, 0], [-4, 99]]), "?")
    assert found.spec.shape == (2, 2)
    with pytest.raises(tl.errors.FailedPreconditionError, match="not initialized"):
        run(session, found)
    with pytest.raises(tl.errors.FailedPreconditionError, match="two values for 9"):
        run(session, call(fill, version, table, np.int64([9, 9]), ["a", "b"]))

    run(session, call(fill, version, table, np.int64([9, -4, 9]), ["a", "b", "a"]))
    assert run(session, found) == [[b"a", b"?"], [b"b", b"?"]]
    assert run(session, call("LookupTableSize", version, table)) == 2
    with pytest.raises(tl.errors.InvalidArgumentError, match="maps int64 to string"):
        run(session, call("LookupTableFind", version, table, "a", "?"))


@both_versions
@pytest.mark.parametrize("shape", [(), (1,)])
def test_mutable_table(session, version, shape):
    def ids(*items):
        return np.int64(items).reshape(-1, *shape)

    if shape:
        table = call("MutableHashTableOfTensors", version, **WORDS_TO_IDS, value_shape=shape)
    else:
        table = call("MutableHashTable", version, **WORDS_TO_IDS)
    run(session, call("LookupTableInsert", version, table, ["a", "b", "a"], ids(1, 2, 3)))
    found = call("LookupTableFind", version, table, ["a", "c", "d"], ids(7, 8, 9))
    assert run(session, found) == ids(3, 8, 9).tolist()
    export = call("LookupTableExport", version, table, Tkeys=tl.string, Tvalues=tl.int64)
    assert run(session, *export) == [[b"a", b"b"], ids(3, 2).tolist()]
    if version:
        run(session, raw.LookupTableRemoveV2(table, ["a", "z"]))
        assert run(session, found) == ids(7, 8, 9).tolist()


@both_versions
def test_dense_table_exports_its_buckets(session, version):
    reserved = np.int64([-1, -2])[: 1 + bool(version)]
    table = call("MutableDenseHashTable", version, *reserved, value_dtype=tl.int32)
    run(session, call("LookupTableImport", version, table, np.int64([1, -1, -1, -1]), [7, 0, 0, 0]))
    run(session, call("LookupTableInsert", version, table, np.int64([5]), [8]))
    export = call("LookupTableExport", version, table, Tkeys=tl.int64, Tvalues=tl.int32)
    assert run(session, *export) == [[[-1], [1], [5], [-1]], [[0], [7], [8], [0]]]
    with pytest.raises(tl.errors.InvalidArgumentError, match="empty key"):
        run(session, call("LookupTableFind", version, table, MISSING, 0))


@pytest.mark.parametrize(
    "name", ["HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"]
)
def test_an_anonymous_table_is_new_in_each_run(session, name):
    reserved = ["", "-"] if "Dense" in name else []
    table = getattr(raw, f"Anonymous{name}")(*reserved, **WORDS_TO_IDS)
    run(session, raw.LookupTableImportV2(table, ["a"], np.int64([1])))
    assert run(session, raw.LookupTableSizeV2(table)) == 0


@pytest.mark.parametrize("kind", [StaticTable, MutableTable])
def test_snapshots_and_copies_stand_apart(kind):
    table, key = kind("t", tl.string, tl.int64), np.array([b"a"], object)
    table.load(key, np.int64([1]))
    snapshot = table.snapshot()
    assert table.snapshot() is snapshot
    others = [copy.deepcopy(table), pickle.loads(pickle.dumps(table))]
    if kind is MutableTable:
        table.insert(key, np.int64([2]))
    table.restore(None)
    assert len(table) == 0
    table.restore(snapshot)
    assert [t.find(key, np.array(MISSING)).item() for t in (table, *others)] == [1, 1, 1]


def load_file(session, path, content, version="V2", **attrs):
    path.write_bytes(content)
    table = call("HashTable", version, **WORDS_TO_IDS)
    attrs = {"key_index": -2, "value_index": -1, **attrs}
    run(session, call("InitializeTableFromTextFile", version, table, str(path), **attrs))
    return run(session, call("LookupTableFind", version, table, ["a", "b", "c"], MISSING))


@both_versions
def test_tables_from_text_files(session, tmp_path, version):
    path = tmp_path / "words"
    assert load_file(session, path, b"b\r\na\r\nc", version, offset=1, vocab_size=2) == [2, 1, -1]
    columns = {"key_index": 1, "value_index": 0, "delimiter": ","}
    assert load_file(session, path, b"5,c\n6,a,x\n", version, **columns) == [6, -1, 5]


@pytest.mark.parametrize(
    ("content", "attrs", "message"),
    [
        (b"a\n\nb", {}, "line 2 of .*words' is empty"),
        (b"a", {"vocab_size": 2}, "has 1 lines, not 2"),
        (b"a\t1\nb", {"value_index": 1}, "line 2 .* has 1 columns"),
        (b"a\tone", {"value_index": 1}, "words': 'one' is not a valid int64"),
    ],
)
def test_a_faulty_text_file_is_named(session, tmp_path, content, attrs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        load_file(session, tmp_path / "words", content, **attrs)


def test_files_and_vocabulary_remapping(session, tmp_path):
    new, old = (bytes(tmp_path / "folder" / name) for name in ("new", "old"))
    run(session, raw.WriteFile(new, "a\nb\nc"), raw.WriteFile(old, "c\na"))
    assert run(session, raw.MatchingFiles(str(tmp_path / "*" / "*"))) == [new, old]
    assert run(session, raw.ReadFile(old)) == b"c\na"
    remapping = raw.GenerateVocabRemapping(new, old, new_vocab_offset=1, num_new_vocab=2)
    assert run(session, *remapping) == [[-1, 0], 1]
    with pytest.raises(tl.errors.NotFoundError, match="older"):
        run(session, raw.ReadFile(old + b"er"))
