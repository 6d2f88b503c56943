"""Random pipelines from strings and records, through tokens, to sparse and ragged tensors."""

import random

import numpy as np

import tensorlet as tl
from tensorlet import raw_ops as raw

PIECES = (
    b"a",
    b"b",
    b"ab",
    b"A",
    b" ",
    b"  ",
    b",",
    b"\t",
    b"1",
    b"\0",
    b"\xff",
    "é€".encode(),
    b'""',
    b"\xe2\x82",
    b"\n",
)
KEYS = (b"x", b"n", b"s", b"", b"a long key, of more than sixteen bytes")
DTYPES = (tl.float32, tl.int64, tl.string)
_ATOMS = (
    *("a", "b", "ab", "A", ",", " ", "1", "é", ".", "^", "$", "(?i:a)"),
    *(r"\s", r"\W", r"\d", r"\b", r"\pL", "[a-b]", "[^a]", "[[:punct:]]", "[é-€]"),
)
_NUMBERS = (
    *("0", "1", "-7", "+3", "00", "1e3", ".5", "5.", "1.25", "-0", "1e-50", "1e50", "inf", "NaN"),
    *("0x1F", "2147483648", "9223372036854775808", " 4 ", ""),
)


class Pipeline(random.Random):
    """Each maker reads the newest tensors, which are all vectors of unknown length."""

    def __init__(self, seed):
        super().__init__(seed)
        self.graph = tl.Graph()
        self.initializers, self.results = [], []
        self.lines, self.records = (self.graph.placeholder(tl.string, [None]) for _ in range(2))
        self.numbers = self.graph.placeholder(tl.int64, [None])
        self.errors = self.graph.placeholder(tl.int64, [8, 2])
        """Rows of a value and what to add to it, by which a run spoils indices and sizes."""
        self.texts, self.ids = [self.lines], [self.numbers]
        self.ragged, self.sparse = [], []
        self.kinds = {key: self.choice(DTYPES) for key in KEYS}

    def word(self, most=3):
        return b"".join(self.choices(PIECES, k=self.randint(0, most)))

    def pattern(self, depth=2):
        parts = [
            f"({self.pattern(depth - 1)})" if depth and self.random() < 0.2 else self.choice(_ATOMS)
            for _ in range(self.randint(1, 3))
        ]
        repeats = ("",) * 6 + ("+", "+", "*", "?", "+?", "*?", "{2}", "{1,3}")
        return self.choice(("", "", "|")).join(part + self.choice(repeats) for part in parts)

    def recent(self, items, make=None):
        if not items:
            make(self)
        return items[-1] if self.random() < 0.6 else self.choice(items)

    def spoiled(self, x):
        if self.random() < 0.7:
            return x
        value, change = raw.Unpack(tl.cast(self.errors[self.randrange(8)], x.dtype), num=2)
        return x + tl.cast(raw.Equal(x, value), x.dtype) * change

    def add(self, x):
        self.results.append(x)
        if x.dtype in (tl.string, tl.int64, tl.int32):
            x = raw.Reshape(x, [-1])
            if x.dtype is tl.string:
                self.texts.append(x)
            else:
                self.ids.append(tl.cast(x, tl.int64))

    def add_sparse(self, indices, values, shape):
        self.results += [indices, shape]
        self.add(values)
        self.sparse.append((indices, values, shape))
        counts = raw.Bincount(
            tl.cast(indices[:, 0], tl.int32), tl.cast(shape[0], tl.int32), np.zeros(0, np.int64)
        )
        self.ragged.append((values, raw.ConcatV2([np.int64([0]), raw.Cumsum(counts, 0)], 0)))

    def add_ragged(self, values, splits):
        self.results.append(splits)
        self.add(values)
        self.ragged.append((values, tl.cast(splits, tl.int64)))

    def some_sparse(self):
        indices, values, shape = self.recent(self.sparse, split)
        return self.spoiled(indices), values, self.spoiled(shape)

    def some_ragged(self):
        values, splits = self.recent(self.ragged, split)
        return values, self.spoiled(splits)

    def filler(self, dtype):
        return self.graph.constant(self.word() if dtype is tl.string else 7, dtype)


def _size(x):
    return raw.Size(x, out_type=tl.int64)


def edit(p):
    x, unit = p.recent(p.texts), p.choice(("BYTE", "UTF8_CHAR"))
    edits = (
        lambda: p.choice((raw.StringLower, raw.StringUpper, raw.StringStrip))(x),
        lambda: raw.Substr(x, p.spoiled(_size(x) * 0), p.spoiled(_size(x) % 4), unit=unit),
        lambda: raw.StringJoin([x, p.choice((x[::-1], p.word()))], separator=p.word(1)),
        lambda: raw.ReduceJoin(raw.Pack([x, x[::-1]], axis=1), -1, separator=p.word(1)),
        lambda: raw.StringLength(x, unit=unit),
        lambda: raw.AsString(p.recent(p.ids)),
    )
    p.add(p.choice(edits)())


def regex(p):
    x = p.recent(p.texts)
    if p.random() < 0.3:
        p.add(raw.StaticRegexFullMatch(x, pattern=p.pattern() + p.choice(("", ".*"))))
        return
    rewrite = p.word(1) + p.choice((b"", b"", rb"\0", rb"<\1>"))
    attrs = {"pattern": p.pattern(), "rewrite": rewrite, "replace_global": p.random() < 0.8}
    p.add(raw.StaticRegexReplace(x, **attrs))


def unicode(p):
    attrs = {"errors": p.choice(("replace", "replace", "ignore", "strict"))}
    splits, codes, offsets = raw.UnicodeDecodeWithOffsets(
        p.recent(p.texts),
        input_encoding="UTF-8",
        replace_control_characters=p.random() < 0.3,
        **attrs,
    )
    p.results.append(offsets)
    p.add_ragged(tl.cast(codes, tl.int64), splits)
    codes = p.spoiled(codes * p.choice((1, 1, 700)))
    p.add(raw.UnicodeEncode(codes, p.spoiled(splits), output_encoding="UTF-8", **attrs))


def numbers(p):
    """Each run picks other spellings of numbers, which are parsed alone or as fields of CSV."""
    spellings = np.array([p.choice(_NUMBERS[: p.choice((5, 9, 19))]) for _ in range(5)], object)
    x = raw.GatherV2(spellings, p.numbers % 5, 0)
    dtype = p.choice((tl.int32, tl.int64, tl.float32, tl.float64))
    if p.random() < 0.4:
        p.add(raw.StringToNumber(x, out_type=dtype))
        return
    quote = p.choice(('"', '"', ""))
    lines = raw.StringJoin([x, "," + quote, p.recent(p.texts), quote])
    defaults = [p.graph.constant([7][: p.randrange(2)], dtype), [b"none"]]
    for y in raw.DecodeCSV(lines, defaults, use_quote_delim=p.random() < 0.8):
        p.add(y)


def split(p):
    x = p.recent(p.texts)
    if p.random() < 0.5:
        p.add_sparse(*raw.StringSplit(x, p.word(2), skip_empty=p.random() < 0.5))
    else:
        p.add_sparse(*raw.StringSplitV2(x, p.word(2), maxsplit=p.choice((-1, -1, 0, 1, 3))))


def ngrams(p):
    values, splits = p.some_ragged()
    glue = {name: p.word(1) for name in ("separator", "left_pad", "right_pad")}
    pad_width = p.choice((-1, 0, 0, 1, 3))
    found = raw.StringNGrams(
        values if values.dtype is tl.string else raw.AsString(values),
        splits,
        ngram_widths=p.choices((1, 2, 3, 5), k=p.randint(1, 3)),
        pad_width=pad_width,
        preserve_short_sequences=pad_width >= 0 and p.random() < 0.5,
        **glue,
    )
    p.add_ragged(*found)


def hashing(p):
    x, buckets = p.recent(p.texts), p.choice((1, 3, 1000, 2**40 + 1, 2**63 - 1))
    if p.random() < 0.3:
        p.add(raw.StringToHashBucketStrong(x, num_buckets=buckets, key=[p.getrandbits(60), 3]))
    else:
        method = p.choice((raw.StringToHashBucketFast, raw.StringToHashBucket))
        p.add(method(x, num_buckets=buckets))


def table(p):
    x = p.recent(p.choice((p.texts, p.texts, p.ids)))
    count = p.choice((1, 2, 8, 40, 300))
    words = np.array(list(dict.fromkeys(p.word() for _ in range(count))), object)
    numbers = np.arange(len(words)) * p.choice((1, -1, 2**32))
    keys, values = (
        (words, numbers) if x.dtype is tl.string else (numbers, p.choice((words, numbers)))
    )
    keys, values = p.graph.constant(keys), p.graph.constant(values)
    name = f"table{len(p.results)}"
    handle = raw.HashTableV2(key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=name)
    if p.random() < 0.95:
        p.initializers.append(raw.LookupTableImportV2(handle, keys, values))
    p.add(raw.LookupTableFindV2(handle, x, p.filler(values.dtype)))


def parse(p):
    keys = p.sample(KEYS, p.randint(1, len(KEYS)))
    first, second = sorted(p.randint(0, len(keys)) for _ in range(2))
    sparse, dense, ragged = keys[:first], keys[first:second], keys[second:]
    shapes = [p.choice(([2], [1, 2], [None], [None], [None, 2])) for _ in dense]
    defaults = [
        raw.Fill(
            np.int32([] if None in shape else p.choice((shape, shape, [0]))), p.filler(p.kinds[key])
        )
        for key, shape in zip(dense, shapes)
    ]
    found = raw.ParseExampleV2(
        p.records,
        *(np.array(group, object) for group in ([], sparse, dense, ragged)),
        defaults,
        num_sparse=len(sparse),
        sparse_types=[p.kinds[key] for key in sparse],
        ragged_value_types=[p.kinds[key] for key in ragged],
        ragged_split_types=[p.choice((tl.int32, tl.int64)) for _ in ragged],
        dense_shapes=shapes,
    )
    for parts in zip(*found[:3]):
        p.add_sparse(*parts)
    for y in found[3]:
        p.add(y)
    for parts in zip(*found[4:]):
        p.add_ragged(*parts)


def on_sparse(p):
    (indices, values, shape), kind = p.some_sparse(), p.randrange(4)
    filler = p.filler(values.dtype)
    if kind == 0:
        p.add(raw.SparseToDense(indices, shape, values, filler, validate_indices=p.random() < 0.5))
    elif kind == 1:
        *found, is_empty, places = raw.SparseFillEmptyRows(indices, values, shape, filler)
        p.results += [is_empty, places]
        p.add_sparse(*found, shape)
    elif kind == 2:
        wanted = p.spoiled(p.choice((shape[::-1], shape * 0 + [-1, 1], shape * 0 + [1, -1])))
        indices, shape = raw.SparseReshape(indices, shape, wanted)
        p.add_sparse(indices, values, shape)
    elif values.dtype is not tl.float32:
        dense = [raw.Reshape(p.lines, [-1, 1])] * p.randrange(2)
        attrs = {"num_buckets": p.choice((0, 5)), "hash_key": 956888297470, "hashed_output": True}
        types = {"out_type": tl.int64, "internal_type": tl.int64}
        p.add_sparse(*raw.SparseCross([indices], [values], [shape], dense, **attrs, **types))


def on_ragged(p):
    (values, splits), kind = p.some_ragged(), p.randrange(4)
    if kind == 0:
        shape = p.spoiled(p.graph.constant(np.int64(p.choice((-1, [-1, -1], [-1, 3], [2, 5])))))
        attrs = {"row_partition_types": ["ROW_SPLITS"]}
        p.add(raw.RaggedTensorToTensor(shape, values, p.filler(values.dtype), [splits], **attrs))
    elif kind == 1:
        p.add_sparse(*raw.RaggedTensorToSparse([splits], values))
    elif kind == 2:
        picks = p.spoiled(p.numbers % raw.Maximum(_size(splits) - 1, 1))
        (splits,), values = raw.RaggedGather([splits], values, picks, OUTPUT_RAGGED_RANK=1)
        p.add_ragged(values, splits)
    else:
        step = p.spoiled(p.graph.constant(np.int64(p.randint(1, 2))))
        p.add_ragged(*raw.RaggedRange(splits[:-1], splits[1:], step)[::-1])


def embed(p):
    indices, *_ = p.some_sparse()
    rows, picks = indices[:, 0], p.spoiled(indices[:, 1] % 5)
    width = p.choice((1, 3, 16, 21))
    weights = np.arange(5 * width, dtype=np.float32).reshape(5, width)
    if p.random() < 0.5:
        combine = p.choice((raw.SparseSegmentSum, raw.SparseSegmentMean, raw.SparseSegmentSqrtN))
        y = combine(weights, picks, rows)
    elif p.random() < 0.5:
        y = p.choice((raw.SegmentSum, raw.SegmentMean))(raw.GatherV2(weights, picks, 0), rows)
    else:
        count = p.spoiled(p.graph.constant(np.int64(5)))
        y = raw.UnsortedSegmentSum(raw.GatherV2(weights, picks[::-1], 0), picks, count)
    p.add(y @ weights.T if p.random() < 0.3 else y)


def rearrange(p):
    x = p.recent(p.choice((p.texts, p.ids)))
    size = p.spoiled(_size(x))
    moves = (
        lambda: raw.Unique(x)[p.randrange(2)],
        lambda: raw.GatherV2(x, p.spoiled(p.numbers % raw.Maximum(size, 1)), 0),
        lambda: raw.GatherNd(x, p.spoiled(raw.Where(raw.NotEqual(x, x[::-1])))),
        lambda: tl.boolean_mask(x, raw.NotEqual(x, p.filler(x.dtype))),
        lambda: raw.Slice(x, [size // 3], [p.spoiled(size // 2)]),
        lambda: x[size // 2 : p.spoiled(-size) : p.choice((-1, -2, 3))],
        lambda: raw.Transpose(raw.Reshape(raw.Tile(x, [2]), [_size(x), 2]), [1, 0]),
        lambda: raw.BroadcastTo(x, raw.Pack([p.spoiled(size * 0 + 2), size])),
        lambda: raw.ConcatV2([x, raw.Fill([size], p.filler(x.dtype))], 0),
        lambda: raw.Range(size, p.spoiled(size * 0), p.spoiled(size * 0 - 2)),
    )
    p.add(p.choice(moves)())


def arithmetic(p):
    x = p.spoiled(p.recent(p.ids))
    formulas = (raw.AddV2, raw.Mul, raw.FloorDiv, raw.FloorMod, raw.Maximum, raw.Sub)
    y = p.choice(formulas)(x, p.choice((x[::-1], p.spoiled(_size(x) + 1), -1)))
    p.add(p.choice((raw.Identity, lambda y: raw.Cumsum(y, 0), lambda y: raw.Max(y, 0)))(y))


WEIGHTS = {
    edit: 4,
    regex: 4,
    unicode: 2,
    numbers: 2,
    split: 3,
    ngrams: 2,
    hashing: 2,
    table: 2,
    parse: 4,
    on_sparse: 4,
    on_ragged: 4,
    embed: 2,
    rearrange: 4,
    arithmetic: 1,
}
