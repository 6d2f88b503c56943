"""The text op of .tflite models that TensorFlow lacks."""

from collections.abc import Iterator

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


@private_op(
    "_LiteSkipGram",
    inputs=["sentence: string"],
    outputs=["grams: string"],
    attrs=["ngram_size: int", "max_skip_size: int", "include_all_ngrams: bool"],
)
class SkipGram(Op):
    """The runs of words that skip at most `max_skip_size` at a time; longer ones come first."""

    ngram_size: int
    max_skip_size: int
    include_all_ngrams: bool

    def infer(self, sentence: Spec) -> Shape:
        if sentence.size == 0:
            raise InvalidArgumentError("there is no sentence")
        return (None,)

    def run(self, sentence: Array) -> Array:
        words = sentence.flat[0].split()
        grams = []
        # Depth first. Each entry holds a gram's words, and the words that may still follow it.
        stack: list[tuple[list[bytes], Iterator[int]]] = []
        if 0 < self.ngram_size <= len(words):
            stack.append(([], iter(range(len(words)))))
        while stack:
            gram, followers = stack[-1]
            index = next(followers, None) if len(gram) < self.ngram_size else None
            if index is not None:
                reach = min(index + 2 + self.max_skip_size, len(words))
                stack.append(([*gram, words[index]], iter(range(index + 1, reach))))
                continue
            stack.pop()
            if len(gram) == self.ngram_size or (gram and self.include_all_ngrams):
                grams.append(b" ".join(gram))
        return np.array(grams, object)
