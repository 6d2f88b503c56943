"""The two blobs of a library: its read-only data, and its kernels."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorlet.core.errors import Code
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import ALIGNMENT
from tensorlet.executable.schema import ObjectCode
from tensorlet.export.layout import WORD


class Section:
    """Equal contents are kept once, so variants and targets share their weights and kernels."""

    def __init__(self, alignment: int) -> None:
        self.alignment = alignment
        self.content = bytearray(WORD)  # No offset is 0.
        self._offsets: dict[tuple[bytes, int], int] = {}

    def add(self, content: Any, alignment: int | None = None) -> int:
        alignment = alignment or self.alignment
        key = hashlib.sha256(content).digest(), alignment
        if key not in self._offsets:
            self.content += bytes(-len(self.content) % alignment)
            self._offsets[key] = len(self.content)
            self.content += memoryview(content)
        return self._offsets[key]


class Image:
    """Each method adds something, and returns its offset."""

    def __init__(self, architecture: str) -> None:
        self.data = Section(ALIGNMENT)
        # Arm's code finds its constants by their page.
        self.code = Section(4096 if architecture == "aarch64" else ALIGNMENT)
        self._arrays: dict[int, tuple[Array, int]] = {}

    def array(self, array: Array) -> int:
        if id(array) not in self._arrays:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._arrays[id(array)] = array, self.data.add(content)
        return self._arrays[id(array)][1]

    def words(self, words: Iterable[int]) -> int:
        return self.data.add(np.fromiter(words, np.int64), WORD)

    def strings(self, strings: Array) -> int:
        """The offset and the length of each."""
        sizes = np.fromiter(map(len, strings.flat), np.int64, strings.size)
        start = self.data.add(b"".join(strings.flat), 1)
        return self.array(np.column_stack([start + sizes.cumsum() - sizes, sizes]))

    def text(self, text: str) -> int:
        return self.data.add(_terminated(text), 1)

    def failure(self, code: Code, text: str) -> int:
        return self.data.add(code.to_bytes(WORD, "little") + _terminated(text), WORD)

    def kernel(self, kernel: ObjectCode) -> int:
        return self.code.add(kernel.image) + kernel.entry


def _terminated(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="replace") + b"\0"
