import numpy as np
import pytest

from tensorlet.backends.cpu.dynamic.patterns import compile_pattern
from tensorlet.backends.cpu.dynamic.translation import Declined
from tensorlet.core.dispatch import raw
from tests.support.dynamic import Pair, random_texts, texts

LETTERS = list("aaabbk  .,[\\\n\0Z1éÉ€😀\u212a")
ITEMS = [*"aab.é ", r"\w", r"\W", r"\s", "[^a]", r"\.", "[a-k]", r"\pL", r"[\p{P}1]"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}?", "{2,}"]


def pair_for(pattern, rewrite="<>"):
    def function(x):
        replaced = [
            raw.StaticRegexReplace(x, pattern=pattern, rewrite=rewrite, replace_global=flag)
            for flag in (True, False)
        ]
        return replaced, raw.RegexFullMatch(x, pattern)

    return Pair(function, texts(b""))


def sentences(rng, count):
    return texts(*("".join(rng.choice(LETTERS, rng.integers(9))).encode() for _ in range(count)))


@pytest.mark.parametrize(
    ("pattern", "rewrite"),
    [
        (r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']""", ""),
        (r"[[:punct:]a]+", r" \0\\"),
        (r"[^]a-z ]", "?"),
        (r"^\s*|\s*$", "|"),
        (r"\b(\w)\w*(,)?", r"\2\1"),
        (r"(?i)[k\x{e9}]z?", "-"),
        (r"(?s)a.", ""),
        ("", "-"),
    ],
)
def test_common_patterns(pattern, rewrite):
    rng, pair = np.random.default_rng(0), pair_for(pattern, rewrite)
    pair.check([sentences(rng, 300)])
    for text in random_texts(
        rng, 200, b"a \x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5", 4
    ):
        pair.check([texts(text)], may_fault=True)


def random_pattern(rng, depth):
    def item():
        if rng.random() < 0.15:
            return rng.choice(["^", "$", r"\b"])
        is_group = depth and rng.random() < 0.3
        inner = f"({random_pattern(rng, depth - 1)})" if is_group else rng.choice(ITEMS)
        return inner + rng.choice(REPEATS)

    choices = ("".join(item() for _ in range(rng.integers(4))) for _ in range(rng.integers(1, 3)))
    return "|".join(choices)


def test_random_patterns_match_as_in_re2():
    rng, compared = np.random.default_rng(0), 0
    for _ in range(120):
        pattern = f"({random_pattern(rng, 2)})({random_pattern(rng, 1)})"
        try:
            compile_pattern(pattern.encode())
        except Declined:
            continue
        compared += pair_for(pattern, r"<\1|\2>").check([sentences(rng, 40)], may_fault=True)
    assert compared > 50


@pytest.mark.parametrize(
    "pattern", [r"(a*)*", r"\B", r"(?m)^a", r"a(?i)b", r"\Qa\E", r"\C", "a{", "[!-[:alpha:]]"]
)
def test_other_patterns_are_left_to_re2(pattern):
    with pytest.raises(Declined):
        compile_pattern(pattern.encode())


@pytest.mark.parametrize(("pattern", "text"), [("(a|aa)+b", b"a" * 80), ("a*", b"a" * 10**5)])
def test_a_long_search_is_left_to_re2(pattern, text):
    pair = pair_for(pattern)
    assert pair.native([texts(text)]) is None
    assert pair.program.run([texts(text)])[0].tolist() in ([text], [b"<>"])
