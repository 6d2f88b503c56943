"""Models that hold every op of TensorFlow Text."""

import io
import string
from functools import partial

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text

from scripts.add_ons.exporting import save, traced
from tests.support.hard_text import WORDS, hard_text, hard_texts, pick

VOCABULARY = [
    *dict.fromkeys(
        [
            *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "##aff", "##able", "##ing", "##nn", "##."),
            *(word.lower() for word in WORDS[:34:2]),
            *string.ascii_lowercase[:22] + ".,!?'#(你好の\u043f",
            *(f"##{letter}" for letter in string.ascii_lowercase[:23] + "éの"),
        ]
    )
]


def valid(rng):
    return [hard_texts(rng)]


def any_bytes(rng):
    return [hard_texts(rng, malformed=rng.random() < 0.4)]


def words(rng):
    return [hard_texts(rng, 12, malformed=rng.random() < 0.3, longest=2)]


def rows(rng, values, count=None, longest=9):
    lengths = rng.integers(0, longest, rng.integers(1, 5) if count is None else count)
    return [np.asarray(values)[rng.integers(len(values), size=lengths.sum())], lengths]


def ragged(values, lengths):
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def ids_below(stop):
    return lambda rng: rows(rng, np.arange(stop, dtype=np.int32))


def sentencepiece_model(**options):
    rng, model = np.random.default_rng(0), io.BytesIO()
    lines = [" ".join(pick(rng, WORDS[:40]) for _ in range(8)) for _ in range(200)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


def with_offsets(form, x):
    normalized, maps = text.normalize_utf8_with_offsets_map(x, form)
    offsets = tf.ragged.range(-1, tf.cast(tf.strings.length(normalized), tf.int64) + 2)
    return normalized, text.find_source_offsets(maps, offsets)


def segments(rng):
    count = rng.integers(1, 5)
    return [np.int32(rng.integers(20)), *(x for _ in range(3) for x in rows(rng, range(99), count))]


def trim(method, budget, *parts):
    trimmer = text.RoundRobinTrimmer(budget)
    return getattr(trimmer, method)([*map(ragged, parts[::2], parts[1::2])])


def spans(rng):
    def cuts(count):
        edges = np.sort(rng.integers(0, 14, (2, 2 * count), np.int32))
        return edges[:, ::2].ravel(), edges[:, 1::2].ravel()

    tags = np.array([b"O", b"B-a", b"I-b", b"E-a", b"S-c", b"x"], object)
    return [*cuts(5), *cuts(3), rng.choice(tags, 10)]


def boise(starts, ends, span_starts, span_ends, tags):
    tokens = [ragged(x, [5, 5]) for x in (starts, ends)]
    marked = [ragged(x, [3, 3]) for x in (span_starts, span_ends, [*"uvwxyz"])]
    found = [text.offsets_to_boise_tags(*tokens, *marked, strict) for strict in (False, True)]
    return found, text.boise_tags_to_offsets(*tokens, ragged(tags, [5, 5]))


def state_scores(rng):
    scores, weights = (rng.integers(0, 6, x).astype(np.float32) / 3 for x in ((3, 6, 4), (5, 5)))
    return [scores, rng.integers(0, 7, 3, np.int32), rng.random((5, 5)) < 0.6, weights]


def constrained(scores, lengths, allowed, weights):
    return [
        decode(scores, lengths, *given, use_log_space=in_logs, use_start_and_end_states=size == 5)
        for decode in (text.viterbi_constrained_sequence, text.greedy_constrained_sequence)
        for in_logs, size in ((True, 5), (False, 5), (True, 4), (False, 4))
        for given in [(allowed[:size, :size], weights[:size, :size]), (None, None)][: 1 + in_logs]
    ]


def arc_scores(rng):
    scores = rng.normal(size=(3, 9, 9)).astype(np.float32)
    scores[:, 2:, 1:][rng.random((3, 7, 8)) < 0.2] = -np.inf
    return [rng.integers(1, 10, 3, np.int32), scores]


def sentence_tokens(rng):
    tokens = "a b U.S. . ! ... ( ) ] \u3002 \u2026 :) ' \u300d".encode().split()
    values, lengths = rows(rng, np.array(tokens, object), longest=14)
    return [values, lengths, rng.choice([0, 0, 0, 0, 0x80, 0x100], len(values))]


def fragments(tokens, lengths, properties):
    return text.sentence_fragments(*(ragged(x, lengths) for x in (tokens, *[properties] * 3)))


def sentences(rng):
    marks = [*".!?() :-;>D=\u2026\u3002\u3000", "...", "U.S.", "a", "''", ":-", "*", "o"]
    made = ["".join(pick(rng, marks) for _ in range(rng.integers(14))) for _ in range(6)]
    return [np.array([*map(str.encode, made), hard_text(rng, malformed=True)], object)]


def sentence_properties(x):
    from tensorflow_text.python.ops import state_based_sentence_breaker_op as module

    return module.gen_state_based_sentence_breaker_op.sentence_fragments_v2(x)


def labelled(rng):
    return [hard_texts(rng, 3), rng.normal(size=(3, 200, 2)).astype(np.float32)]


def split_or_merge(x, logits):
    labels = tf.argmax(logits, -1, tf.int32)
    by_logits = text.SplitMergeFromLogitsTokenizer(force_split_at_break_character=False)
    by_labels = text.SplitMergeTokenizer().tokenize_with_offsets(x, labels)
    return by_labels, by_logits.tokenize_with_offsets(x, logits)


def rouge(a, a_lengths, b, b_lengths):
    pair = ragged(a, a_lengths), ragged(b, b_lengths)
    return [text.metrics.rouge_l(*pair, alpha) for alpha in (0.3, -1)]


def byte_pieces(x):
    octets, starts, ends = text.ByteSplitter().split_with_offsets(x)
    return octets, starts, ends, text.ByteSplitter().split_by_offsets(x, starts // 2, ends)


def ngrams(x):
    join = partial(text.ngrams, reduction_type=text.Reduction.STRING_JOIN, string_separator="|")
    return join(text.WhitespaceTokenizer().tokenize(x), 2), join(tf.reshape(x, [1, -1]), 3)


def portable_cases(is_small):
    """Those that a .tflite file can hold."""
    fast = partial(text.FastWordpieceTokenizer, VOCABULARY, support_detokenization=True)
    whole = fast(max_bytes_per_word=12, token_out_type=tf.string)
    single = fast(max_bytes_per_word=12, token_out_type=tf.string, no_pretokenization=True)
    normalizer = text.FastBertNormalizer(lower_case_nfd_strip_accents=not is_small)
    rule = "identity" if is_small else "nmt_nfkc"
    model = sentencepiece_model(vocab_size=120, normalization_rule_name=rule)
    unigram = text.FastSentencepieceTokenizer(model)
    marked = text.FastSentencepieceTokenizer(model, add_bos=True, add_eos=True, reverse=True)
    return {
        "fast_wordpiece": (whole.tokenize_with_offsets, any_bytes),
        "fast_words": (single.tokenize_with_offsets, words),
        "fast_ids": (lambda x: fast().tokenize(x).to_tensor(-1), any_bytes),
        "fast_detokenize": (lambda *x: whole.detokenize(ragged(*x)), ids_below(len(VOCABULARY))),
        "fast_normalize": (normalizer.normalize_with_offsets, any_bytes),
        "unigram": (lambda x: (unigram.tokenize(x), marked.tokenize(x)), any_bytes),
        "unigram_detokenize": (lambda x: unigram.detokenize(unigram.tokenize(x)), valid),
        "whitespace": (text.WhitespaceTokenizer().tokenize_with_offsets, any_bytes),
        "bytes": (byte_pieces, words),
        "ngrams": (ngrams, valid),
        "trim": (partial(trim, "trim"), segments),
        "trim_masks": (partial(trim, "generate_mask"), segments),
        "binarize": (partial(text.utf8_binarize, word_length=3, bits_per_char=9), words),
        "sentences": (sentence_properties, sentences),
    }


def old_whitespace(x):
    from tensorflow_text.python.ops.whitespace_tokenizer import gen_whitespace_tokenizer as ops

    points = tf.strings.unicode_decode(x, "UTF-8")
    return ops.whitespace_tokenize_with_offsets(points.values, points.row_splits)


def graph_model(path, is_small):
    keys, values = tf.constant(VOCABULARY), tf.range(len(VOCABULARY), dtype=tf.int64)
    table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(keys, values), 1)
    wordpiece = partial(text.WordpieceTokenizer, table, token_out_type=tf.string)
    wordpieces = [
        wordpiece(max_bytes_per_word=12),
        wordpiece(max_chars_per_token=2, split_unknown_characters=True),
        wordpiece(unknown_token=None, max_bytes_per_word=12, split_unknown_characters=True),
    ]
    bert = text.BertTokenizer(table, lower_case=True, preserve_unused_token=True)
    phrases = ["<UNK>", "the", "the quick", "fox", "they", "'re", ".", "of all", "世界"]
    phrase = [text.PhraseTokenizer(phrases, split_end_punctuation=x) for x in (False, True)]
    scripts = [text.UnicodeScriptTokenizer(keep_whitespace=x) for x in (False, True)]
    patterns = (r"\s", ""), (r"^\w|[,.]+|\p{Han}", r"\.|\PL"), (r"\bt|e\b", "e")
    forms = "NFC", "NFD", "NFKC", "NFKD"
    cases = portable_cases(is_small) | {
        "normalize": (lambda x: [text.normalize_utf8(x, form) for form in forms], any_bytes),
        "case_fold": (text.case_fold_utf8, any_bytes),
        "composed_offsets": (lambda x: [with_offsets(f, x) for f in forms[::2]], any_bytes),
        "decomposed_offsets": (lambda x: [with_offsets(f, x) for f in forms[1::2]], any_bytes),
        "regex": (lambda x: [text.regex_split_with_offsets(x, *p) for p in patterns], any_bytes),
        "scripts": (lambda x: [t.tokenize_with_offsets(x) for t in scripts], any_bytes),
        "old_whitespace": (old_whitespace, any_bytes),
        "wordpiece": (lambda x: [t.tokenize_with_offsets(x) for t in wordpieces], words),
        "bert": (bert.tokenize_with_offsets, any_bytes),
        "phrases": (lambda x: [t.tokenize(x) for t in phrase], any_bytes),
        "phrase_detokenize": (lambda *x: [t.detokenize(ragged(*x)) for t in phrase], ids_below(9)),
        "split_or_merge": (split_or_merge, labelled),
        "fragments": (fragments, sentence_tokens),
        "boise": (boise, spans),
        "constrained": (constrained, state_scores),
        "tree": (lambda *x: [text.max_spanning_tree(*x, f) for f in (False, True)], arc_scores),
        "rouge": (rouge, lambda rng: [*rows(rng, range(4), 3), *rows(rng, range(4), 3)]),
    }
    return save(path, cases, [table])


def sentencepiece_cases(model):
    make = partial(text.SentencepieceTokenizer, model)
    ids, pieces = make(), make(out_type=tf.string, add_bos=True, add_eos=True, reverse=True)
    marked, best = make(add_eos=True, reverse=True), make(nbest_size=3, return_nbest=True)

    def look_ups(values, lengths):
        names = ids.id_to_string(values)
        return names, ids.string_to_id(tf.concat([names, ["?!"]], 0)), ids.vocab_size()

    def detokenize(values, lengths):
        tokens = ragged(values, lengths)
        return ids.detokenize(tokens), pieces.detokenize(ids.id_to_string(tokens))

    return [ids, pieces, marked, best], {
        "ids": (lambda x: (ids.tokenize(x), marked.tokenize(x), pieces.tokenize(x)), any_bytes),
        "offsets": (lambda x: [t.tokenize_with_offsets(x) for t in (ids, pieces)], any_bytes),
        "best": (best.tokenize, lambda rng: [np.array([pick(rng, WORDS[:14]).encode()], object)]),
        "look_ups": (look_ups, ids_below(120)),
        "detokenize": (detokenize, ids_below(120)),
    }


def sentencepiece_saved_model(path, is_small, **options):
    rule = "identity" if is_small else "nmt_nfkc"
    resources, cases = sentencepiece_cases(
        sentencepiece_model(normalization_rule_name=rule, **options)
    )
    if "model_type" in options:
        del cases["best"]
    return save(path, cases, resources)


def lite_model(path, is_small):
    """The results are those of the same functions in TensorFlow."""
    found = {name: traced(*case) for name, case in portable_cases(is_small).items()}
    folder = path.with_suffix("")
    tf.saved_model.save(tf.Module(), str(folder), {name: x[0] for name, x in found.items()})
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder), signature_keys=[*found])
    converter.allow_custom_ops = True
    path.write_bytes(converter.convert())
    tf.io.gfile.rmtree(str(folder))
    return {name: x[1] for name, x in found.items()}


MODELS = {
    "graph": graph_model,
    "operators.tflite": lite_model,
    "unigram": partial(sentencepiece_saved_model, vocab_size=120, user_defined_symbols=["fox"]),
    "bpe": partial(sentencepiece_saved_model, vocab_size=380, model_type="bpe", byte_fallback=True),
}
"""Each takes a path and whether to keep the file small, and gives its Signatures."""
