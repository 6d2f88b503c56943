import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.oracle.steps import assert_same_steps
from tests.support.state import hidden

WORDS = np.array([b"a", b"", b"c\0", b"dd"], object)
NUMBERS = np.array([7, -1, 2**40, 3], np.int64)


def table_op(name, version):
    return getattr(raw, f"LookupTable{name}{version}")


@pytest.mark.parametrize("version", ["", "V2"])
@pytest.mark.parametrize("kind", ["HashTable", "MutableHashTable"])
@pytest.mark.parametrize(("keys", "values"), [(WORDS, NUMBERS), (NUMBERS, WORDS)])
def test_tables_of_scalars(version, kind, keys, values):
    def build():
        types = {"Tkeys": tl.as_dtype(keys.dtype), "Tvalues": tl.as_dtype(values.dtype)}
        table = getattr(raw, kind + version)(key_dtype=keys.dtype, value_dtype=values.dtype)
        find, load, insert = (table_op(name, version) for name in ("Find", "Import", "Insert"))
        reads = [
            table_op("Size", version)(table),
            find(table, hidden(keys.reshape(2, 2)), hidden(values[3])),
            find(table, hidden(keys), hidden(values[::-1])),
            find(table, hidden(keys[:0]), hidden(values[0])),
            find(table, hidden(keys), hidden(values[:2])),
            raw.Shape(table_op("Export", version)(table, **types)[1]),
        ]
        writes = [
            load(table, hidden(keys[:0]), hidden(values[:0])),
            load(table, hidden(keys[:2]), hidden(values[:3])),
            load(table, hidden(keys[[0, 1, 0]]), hidden(values[[0, 1, 0]])),
            load(table, hidden(keys[:2]), hidden(values[2:])),
            load(table, hidden(keys[:3]), hidden(values[:3])),
            insert(table, hidden(keys[2:]), hidden(values[:2])),
        ]
        if version:
            writes.append(raw.LookupTableRemoveV2(table, keys[1:3]))
        return reads + [step for write in writes for step in (write, *reads)]

    assert_same_steps(build)


@pytest.mark.parametrize(
    "keys", [NUMBERS * 8, WORDS, NUMBERS.repeat(2).reshape(4, 2), WORDS.repeat(2).reshape(4, 2)]
)
@pytest.mark.parametrize("value_shape", [(), (2,)])
def test_dense_tables_export_the_same_buckets(keys, value_shape):
    def build():
        values = np.arange(4 * max(value_shape, default=1), dtype=np.float32)
        values = values.reshape(4, *value_shape)
        reserved = [keys[0] * 2, keys[0] * 3]
        table, copy = (
            raw.MutableDenseHashTableV2(
                *reserved, value_dtype=tl.float32, value_shape=value_shape, initial_num_buckets=4
            )
            for _ in range(2)
        )
        find, insert = raw.LookupTableFindV2, raw.LookupTableInsertV2
        export = raw.LookupTableExportV2(table, Tkeys=keys.dtype, Tvalues=tl.float32)
        yield from [export, insert(table, keys, values), export]
        yield find(table, hidden(np.array(reserved[:1], keys.dtype)), values[0])
        yield raw.LookupTableImportV2(copy, *map(hidden, export))
        yield [find(copy, hidden(keys[::-1] + keys[1]), -values[1]), raw.LookupTableSizeV2(copy)]
        yield find(copy, hidden(keys), values[1])

    assert_same_steps(build)


FILES = [
    b"a\nb\r\nc",
    b"\xef\xbb\xbfa\n",
    b"a\n\nb\n",
    b"",
    b"a\nb\nc\na\n",
    b"a\t1\nb\t 2\t\n",
    b"a\n\r",
]


@pytest.mark.parametrize("content", FILES)
def test_tables_from_text_files(tmp_path, content):
    path = tmp_path / "vocabulary.txt"
    path.write_bytes(content)

    def build():
        for key, value, size in [(-2, -1, -1), (-2, -1, 1), (-2, -1, 3), (0, 1, -1)]:
            table = raw.HashTableV2(key_dtype=tl.string, value_dtype=tl.int64)
            for name in (str(path) + "x", str(path), str(path)):
                yield raw.InitializeTableFromTextFileV2(
                    table, name, key_index=key, value_index=value, vocab_size=size, offset=5
                )
            yield raw.LookupTableFindV2(table, ["a", "b", "c", "\ufeffa"], np.int64(-1))

    assert_same_steps(build)


def test_vocabulary_remapping_and_matching_files(tmp_path):
    (tmp_path / "new").write_text("a\nb\nc\nd\n")
    (tmp_path / ".old").write_text("c\nx\nb\n")

    def build():
        paths = str(tmp_path / "new"), str(tmp_path / ".old")
        for offset, count, old in [(0, 4, -1), (1, 2, 2), (3, 2, -1)]:
            yield raw.GenerateVocabRemapping(
                *paths, new_vocab_offset=offset, num_new_vocab=count, old_vocab_size=old
            )
        for pattern in ("*", "n?w", "[^n]*", "none/*", "new"):
            yield raw.MatchingFiles(str(tmp_path / pattern))
        yield from map(raw.ReadFile, [paths[0], paths[0] + "x", str(tmp_path)])

    assert_same_steps(build)
