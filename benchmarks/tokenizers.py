"""Time TensorFlow Text's tokenizers for 1, 100 and 10,000 sentences, beside it, on one thread.

    python benchmarks/tokenizers.py FOLDER --peer PYTHON [NAME ...]

The peer needs tensorflow-text and sentencepiece. It writes the models into FOLDER, as for
`text.py`. A sentence has 10 to 30 words, of which some are accented, Cyrillic or Chinese.
"""

import io
import string
from typing import Any

import numpy as np
from text import Workload, main

ALPHABETS = (string.ascii_lowercase, "aeinrstéèüñ", "абвгдежзик", "的一是不了人我在有他")
WORDS, WHOLE_WORDS, PIECES = 40_000, 20_000, 8_000
LENGTH = 128


def workloads(tf: Any) -> dict[str, Workload]:
    import sentencepiece
    import tensorflow_text as text

    rng = np.random.default_rng(0)
    chosen = rng.choice(ALPHABETS, WORDS, p=[0.94, 0.03, 0.02, 0.01])
    lexicon = [*dict.fromkeys("".join(rng.choice([*x], rng.integers(2, 10))) for x in chosen)]
    parts = [*"".join(ALPHABETS), *(word[:3] for word in lexicon[:5000])]
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.punctuation, *lexicon[:WHOLE_WORDS]]
    vocabulary = [*dict.fromkeys([*names, *parts, *(f"##{part}" for part in parts)])]

    def sentence() -> bytes:
        words = (lexicon[(n - 1) % len(lexicon)] for n in rng.zipf(1.2, rng.integers(10, 30)))
        return " ".join(w.title() + "," if i % 7 == 0 else w for i, w in enumerate(words)).encode()

    def sentences(count: int) -> np.ndarray:
        return np.array([sentence() for _ in range(count)], object)

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(3000)),
        model_writer=model,
        vocab_size=PIECES,
        minloglevel=2,
    )

    def bert(x: Any) -> Any:
        ids = tf.range(len(vocabulary), dtype=tf.int64)
        table = tf.lookup.StaticVocabularyTable(
            tf.lookup.KeyValueTensorInitializer(vocabulary, ids), 1
        )
        return text.BertTokenizer(table, lower_case=True).tokenize(x).merge_dims(1, 2)

    def fast_bert(x: Any) -> Any:
        return text.FastBertTokenizer(vocabulary, lower_case_nfd_strip_accents=True).tokenize(x)

    def packed(ids: Any) -> Any:
        segments = text.RoundRobinTrimmer(LENGTH - 2).trim([ids])
        ids, kinds = text.combine_segments(segments, 2, 3)
        return text.pad_model_inputs(ids, LENGTH), text.pad_model_inputs(kinds, LENGTH)[0]

    def ngrams(x: Any) -> Any:
        words = text.WhitespaceTokenizer().tokenize(x)
        return text.ngrams(words, 2, reduction_type=text.Reduction.STRING_JOIN)

    functions = {
        "case_fold": text.case_fold_utf8,
        "whitespace": lambda x: text.WhitespaceTokenizer().tokenize(x),
        "scripts": lambda x: text.UnicodeScriptTokenizer().tokenize(x),
        "ngrams": ngrams,
        "bert": bert,
        "bert_inputs": lambda x: packed(bert(x)),
        "fast_wordpiece": lambda x: text.FastWordpieceTokenizer(vocabulary).tokenize(x),
        "fast_bert_inputs": lambda x: packed(fast_bert(x)),
        "sentencepiece": lambda x: text.SentencepieceTokenizer(model.getvalue()).tokenize(x),
        "fast_sentencepiece": lambda x: text.FastSentencepieceTokenizer(model.getvalue()).tokenize(
            x
        ),
    }
    return {
        name: Workload(lambda x, f=f: tf.nest.flatten(f(x), expand_composites=True), sentences)
        for name, f in functions.items()
    }


if __name__ == "__main__":
    main(workloads)
