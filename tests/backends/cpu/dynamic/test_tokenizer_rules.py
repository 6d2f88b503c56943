"""The kernels against the reference. `tests/ops/test_add_ons.py` holds both against the library."""

from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.executable.driver import Fault
from tensorlet.ops.tokenizers.characters import table
from tensorlet.ops.tokenizers.normal_forms import CASE_FOLD, DECOMPOSING, decompositions, joiners
from tensorlet.runtime.native.dynamic import DynamicRegion
from tests.support.add_ons import assert_gives, path_of, recorded_runs
from tests.support.dynamic import Pair, assert_runs_natively, random_texts, texts
from tests.support.hard_text import hard_texts


def apply(name, x, *inputs, **attrs):
    graph = (x[0] if isinstance(x, list) else x).graph
    return list(graph.add_operation(name, [x, *inputs], attrs).outputs)


@pytest.mark.parametrize("form", DECOMPOSING)
def test_normal_forms(form):
    rng = np.random.default_rng(0)
    replaced = [chr(x) for x in decompositions(DECOMPOSING[form]) if not 0xAC40 < x < 0xD7A4]
    pools = replaced, sorted(joiners()), [*map(chr, table("weights")[0])], "aeoA\u1100\uac00"
    mixed = ("".join(pool[rng.integers(len(pool))] for pool in pools) for _ in range(1000))
    shuffled = ("".join(rng.permutation([*word])) for word in mixed)
    x = texts(*map(str.encode, [*replaced, *shuffled]), *hard_texts(rng, 100))
    attrs = {} if form == CASE_FOLD else {"normalization_form": form}
    Pair(lambda x: apply("NormalizeUTF8" if attrs else "CaseFoldUTF8", x, **attrs), x).check([x])


@pytest.mark.parametrize(
    ("delimiter", "kept"),
    [(r"(\s+|,)", ",|  "), (r"(^a|b\b)", ""), (r"a(b+),?", "b"), (r"(A$)|( )", ""), ("(b*)", "b")],
)
def test_splitting_at_a_pattern(delimiter, kept):
    rng = np.random.default_rng(0)
    pair = Pair(lambda x: apply("RegexSplitWithOffsets", x, delimiter, kept), texts(b"b"))
    taken = 0
    for _ in range(100):
        x = random_texts(rng, 1)
        taken += pair.check([x], may_fault=True)
    assert taken == 100 or delimiter in (r"(A$)|( )", "(b*)")  # Those can fail to move on.


@pytest.mark.parametrize("count", [1, 2, 4])
def test_trimming(count):
    def function(budget, *parts):
        inputs = [*parts[::2]], [*parts[1::2]]
        names = "TFText>RoundRobinTrim", "TFText>RoundRobinGenerateMasks"
        return [apply(name, budget, *inputs) for name in names]

    def make(rng):
        splits = [np.cumsum([0, *rng.integers(0, 9, 20)]) for _ in range(count)]
        return [
            np.int32(rng.integers(7 * count)),
            *(y for x in splits for y in (np.arange(x[-1]), x)),
        ]

    assert_runs_natively(function, make, rounds=10)


def test_malformed_text_is_left_to_the_reference_kernel():
    pair = Pair(lambda x: apply("CaseFoldUTF8", x), texts(b"A"))
    assert pair.native([texts(b"A\xff")]) is None
    assert pair.program.run([texts(b"A\xff")])[0].tolist() == [b"a\xff"]


@pytest.mark.parametrize(
    ("library", "name", "signature"),
    [
        *(
            ("text", "graph", x)
            for x in ("fast_words", "unigram_detokenize", "ngrams", "wordpiece")
        ),
        *(("forests", x, "predict") for x in ("two_classes", "four_classes", "votes")),
    ],
)
def test_usual_inputs_stay_in_compiled_code(library, name, signature):
    results, run = [], DynamicRegion.run
    with mock.patch.object(DynamicRegion, "run", lambda *x: results.append(run(*x)) or results[-1]):
        model = tl.load(path_of(library, name), engine="compiled")
        assert_gives(model, signature, *recorded_runs(library)[name, signature][0])
    assert results
    assert not any(isinstance(result, Fault) for result in results)
