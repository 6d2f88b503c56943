"""TextVectorization. Between its stages, tokens are one vector and the bounds of each text."""

from typing import Any

import numpy as np

from tensorlet import strings
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.models.keras.layer import UnsupportedLayerError, layer
from tensorlet.models.keras.layers.categories import Lookup
from tensorlet.ops.gradient_support import cast

_MOST_NGRAM_WIDTHS = 1000
_PUNCTUATION = "[[:punct:]]"


@layer("TextVectorization")
class TextVectorization(Lookup):
    """A ragged result is padded with zeros here, and a mask marks them for the next layers."""

    standardize: Any = "lower_and_strip_punctuation"
    split: Any = "whitespace"
    ngrams: Any = None
    output_sequence_length: Any = None
    ignored = (*Lookup.ignored, "ragged")

    def prepare(self) -> None:
        self.mask_token, self.oov_token = "", "[UNK]"
        super().prepare()
        if isinstance(self.standardize, dict) or isinstance(self.split, dict):
            raise UnsupportedLayerError("it standardises or splits with a Python function")
        choices = ("lower_and_strip_punctuation", "lower", "strip_punctuation", None)
        self.require_choice("standardize", *choices)
        self.require_choice("split", "whitespace", "character", None)
        if isinstance(self.ngrams, int) and self.ngrams > _MOST_NGRAM_WIDTHS:
            raise UnsupportedLayerError(
                f"ngrams is {self.ngrams}; the limit is {_MOST_NGRAM_WIDTHS}"
            )

    def call(self, x: Any) -> Any:
        if "lower" in (self.standardize or ""):
            x = strings.lower(x)
        if "strip_punctuation" in (self.standardize or ""):
            x = strings.regex_replace(x, _PUNCTUATION, "")
        if self.split is None and x.rank == 1:
            return self.finished(self.looked_up(x))
        tokens, bounds = self._split(x)
        if self.ngrams is not None:
            widths = range(1, self.ngrams + 1) if isinstance(self.ngrams, int) else self.ngrams
            tokens, bounds = raw.StringNGrams(
                tokens,
                bounds,
                separator=" ",
                ngram_widths=list(widths),
                left_pad="",
                right_pad="",
                pad_width=0,
                preserve_short_sequences=False,
            )
        indices = self.looked_up(tokens)
        is_int = self.output_mode == "int"
        length = self.output_sequence_length if is_int else None
        rows = raw.RaggedTensorToTensor(
            np.array([-1, length or -1], np.int64),
            indices,
            0 if is_int else self.depth,
            [bounds],
            row_partition_types=["ROW_SPLITS"],
        )
        rows.set_shape([x.spec.dim(0), length])
        if is_int and self.config.get("ragged"):
            is_token = raw.NotEqual(rows, 0)
            self.translation.masks.of_ragged.add(is_token)
            return self.translation.with_mask(rows, is_token)
        return self.finished(rows)

    def _split(self, x: Any) -> tuple[Any, Any]:
        if self.split is None:
            x.spec.require_rank(2)
            rows, columns = raw.Unpack(raw.Shape(x, out_type=dtypes.int64), num=2)
            return raw.Reshape(x, [-1]), raw.Range(0, rows + 1, 1) * columns
        texts = raw.Squeeze(x, squeeze_dims=[-1]) if x.rank > 1 else x
        if self.split == "whitespace":
            return strings.split(texts)
        bounds, codes = raw.UnicodeDecode(texts, input_encoding="UTF-8")
        singly = cast(raw.Range(0, raw.Size(codes) + 1, 1), dtypes.int64)
        return raw.UnicodeEncode(codes, singly, output_encoding="UTF-8"), bounds
