"""Text that is hard to normalise and to split."""

import numpy as np

_SAMPLE = """the quick brown fox jumps over lazy dogs and they're running unaffable tokens isn't it
the greatest of all Hello World HELLO café naïve Ünïcödé Straße ΟΔΥΣΣΕΥΣ привет мир 你好 世界
日本語 の ひらがな 한국어 مرحبا שלום हिन्दी ภาษาไทย 123 4.5 U.S.A. Mr. e-mail ## ##s #tag
[UNK] [CLS]"""
WORDS = _SAMPLE.split()
_ODD = [
    *".,!?;:'\"()[]<>{}-_/\\@#$%^&*~`|=+",
    *("...", ":)", ":-))", ">:(", "XD", "D:<", "(=^.^=)", "''", "?!", ".)", "  ", "\t", "\r\n"),
    *"\x01\x7f\x85\xa0\xad\xbf\u0130\u0131\u01c5\u037e\u1680\u1e9e\u1f88\u2003\u200b\u200d\u2014",
    *"\u2026\u2028\u2126\u212b\u2460\u2581\u3000\u3002\u300c\u300d\u3392\uf900\ufb01\ufdfa\ufe0f",
    *"\ufeff\uff21\uff76\uff9e\ufffd\U0001d400\U0001f600\U0001f972\U00020000\U0002f800\U000e0041",
    *"\u0301\u0307\u0308\u0323\u0327\u0334\u0344\u0345\u093c\u09be\u09c7\u0f73\u3099",
    *"\u1100\u1161\u11a8\uac00\uac01\u0378\ue000\U0010ffff",
]
_MALFORMED = [
    b"\0",
    b"\x80",
    b"\xff",
    b"\xc3",
    b"\xc0\xaf",
    b"\xe4\xbd",
    b"\xed\xa0\x80",
    b"\xf0\x9f",
]


def pick(rng, items):
    return items[rng.integers(len(items))]


def hard_text(rng, *, malformed=False, longest=14):
    def part():
        kind = rng.random()
        if kind < 0.5:
            return (pick(rng, WORDS) + " " * (rng.random() < 0.7)).encode()
        if kind < 0.9:
            return pick(rng, _ODD).encode()
        if kind < 0.95 and malformed:
            return pick(rng, _MALFORMED)
        return chr(rng.integers(*pick(rng, [(1, 0x3400), (0xE000, 0x20000)]))).encode()

    return b"".join(part() for _ in range(rng.integers(longest + 1)))


def hard_texts(rng, count=None, **how):
    count = rng.integers(1, 9) if count is None else count
    return np.array([hard_text(rng, **how) for _ in range(count)], object)
