"""Layers that turn numbers and strings into categories, and categories into vectors."""

from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError
from tensorlet.core.spec import Array
from tensorlet.everyday.creation import one_hot
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError, layer
from tensorlet.ops.gradient_support import cast

_CROSS_HASH_KEY = 0xDECAFCAFFE
_ONCE_UNSQUEEZED = ("CategoryEncoding", "Discretization")


class Encoder(Layer):
    """A result that Keras would give as a sparse tensor is dense here."""

    output_mode: str = "int"
    ignored: ClassVar[Any] = ("sparse",)
    casts_inputs = False

    def prepare(self) -> None:
        self.require_choice("output_mode", "int", "one_hot", "multi_hot", "count", "tf_idf")

    def encoded(self, indices: Any, depth: int, dtype: DType, weights: Any = None) -> Any:
        """An index of `depth` or more counts for nothing."""
        if self.output_mode == "int":
            return cast(indices, dtype)
        indices = cast(indices, dtypes.int64)
        if self.output_mode == "one_hot":
            if indices.rank > 1 and indices.spec.dim(-1) == 1 and not self._keeps_last_axis():
                indices = raw.Squeeze(indices, squeeze_dims=[-1])
            return one_hot(indices, depth, dtype=dtype)
        is_binary = self.output_mode == "multi_hot"
        if indices.rank > 2:
            return (raw.Max if is_binary else raw.Sum)(one_hot(indices, depth, dtype=dtype), 1)
        weights = np.zeros(0, np.float32) if weights is None else cast(weights, dtypes.float32)
        return cast(raw.DenseBincount(indices, depth, weights, binary_output=is_binary), dtype)

    def _keeps_last_axis(self) -> bool:
        """Whether one-hot encoding turns [n, 1] into [n, 1, depth], and not into [n, depth]."""
        return (3, 0) <= self.writer.release < (3, 4) and self.class_name in _ONCE_UNSQUEEZED

    def hashed(self, x: Any, bins: int, salt: Any) -> Any:
        text = x if x.dtype is dtypes.string else raw.AsString(cast(x, dtypes.int64))
        if salt is None:
            return raw.StringToHashBucketFast(text, num_buckets=bins)
        key = [salt, salt] if isinstance(salt, int) else salt
        return raw.StringToHashBucketStrong(text, num_buckets=bins, key=key)


@layer("CategoryEncoding")
class CategoryEncoding(Encoder):
    num_tokens: int
    output_mode: str = "multi_hot"

    def call(self, x: Any, count_weights: Any = None) -> Any:
        return self.encoded(x, self.num_tokens, self.dtype, count_weights)


@layer("Discretization")
class Discretization(Encoder):
    bin_boundaries: Any
    ignored = ("sparse", "num_bins", "epsilon")

    def fixed_weights(self) -> list[str]:
        is_adapted = self.config.get("num_bins") is not None
        return ["summary"] * (is_adapted and self.writer.generation < 3)

    def call(self, x: Any) -> Any:
        boundaries = self.bin_boundaries
        if boundaries is None or len(boundaries) == 0:
            boundaries = self._quantiles()
        x = x if x.dtype.size >= 4 else cast(x, dtypes.float32)
        indices = raw.Bucketize(x, boundaries=[float(edge) for edge in boundaries])
        dtype = self.dtype
        if self.writer.generation >= 3 and self.output_mode == "int" and dtype.is_floating:
            dtype = dtypes.int32
        return self.encoded(indices, len(boundaries) + 1, dtype)

    def _quantiles(self) -> Array:
        """Keras 2 stores what `adapt` saw, as values and their counts, and not the boundaries."""
        if "summary" not in self.values:
            raise DataLossError("the file holds no boundaries for it")
        values, counts = np.asarray(self.values["summary"])
        bins = self.config["num_bins"]
        shares = np.cumsum(counts) / counts.sum()
        return np.interp(np.arange(1, bins) / bins, shares, values).astype(np.float32)


@layer("Hashing")
class Hashing(Encoder):
    num_bins: int
    mask_value: Any = None
    salt: Any = None

    def call(self, x: Any) -> Any:
        if self.mask_value is None or self.num_bins == 1:
            bins = self.hashed(x, self.num_bins, self.salt)
        else:
            others = self.hashed(x, self.num_bins - 1, self.salt) + 1
            bins = raw.SelectV2(raw.Equal(x, self.mask_value), 0, others)
        is_index = self.output_mode == "int" and not self.dtype.is_integer
        return self.encoded(bins, self.num_bins, dtypes.int64 if is_index else self.dtype)


@layer("HashedCrossing")
class HashedCrossing(Encoder):
    num_bins: int

    def call(self, inputs: Any) -> Any:
        features = [x if x.dtype is dtypes.string else cast(x, dtypes.int64) for x in inputs]
        _, bins, _ = raw.SparseCross(
            *([], [], []),
            [raw.Reshape(x, [-1, 1]) for x in features],
            hashed_output=True,
            num_buckets=self.num_bins,
            hash_key=_CROSS_HASH_KEY,
            out_type=dtypes.int64,
            internal_type=dtypes.int64,
        )
        return self.encoded(raw.Reshape(bins, raw.Shape(inputs[0])), self.num_bins, self.dtype)


@layer("StringLookup", "IntegerLookup")
class Lookup(Encoder):
    """The indices are the mask's, if it has one, then those for unknown tokens, then the rest."""

    vocabulary: Any = None
    idf_weights: Any = None
    max_tokens: Any = None
    num_oov_indices: int = 1
    mask_token: Any = None
    oov_token: Any = None
    invert: bool = False
    pad_to_max_tokens: bool = False
    oov_method: str = "floormod"
    salt: Any = None
    encoding: str = "utf-8"
    ignored: ClassVar[Any] = (
        "sparse",
        "vocabulary_size",
        "vocabulary_dtype",
        "has_input_vocabulary",
    )
    has_tables = True

    def prepare(self) -> None:
        super().prepare()
        if isinstance(self.vocabulary, str):
            raise UnsupportedLayerError(f"its vocabulary is in another file, {self.vocabulary!r}")
        self.token_dtype = dtypes.int64 if self.class_name == "IntegerLookup" else dtypes.string
        self.first_unknown = int(self.mask_token is not None and self.output_mode == "int")
        self.first_token = self.first_unknown + self.num_oov_indices
        self._table: Any = None

    def call(self, x: Any) -> Any:
        return self.finished(self.looked_up(x))

    def looked_up(self, x: Any) -> Any:
        tokens = self._tokens()
        self.depth = self.max_tokens if self.pad_to_max_tokens else self.first_token + len(tokens)
        indices = np.arange(len(tokens), dtype=np.int64) + self.first_token
        if self.invert:
            x = cast(x, dtypes.int64)
            found = self._find(indices, tokens, x, self.oov_token)
            return (
                found
                if self.mask_token is None
                else raw.SelectV2(raw.Equal(x, 0), self.mask_token, found)
            )
        x = x if self.token_dtype is dtypes.string else cast(x, dtypes.int64)
        found = self._find(
            tokens, indices, x, self.first_unknown if self.num_oov_indices == 1 else -1
        )
        if self.num_oov_indices > 1:
            found = raw.SelectV2(found < 0, self._unknown_index(x) + self.first_unknown, found)
        if self.mask_token is not None:
            masked = 0 if self.output_mode == "int" else self.depth
            found = raw.SelectV2(raw.Equal(x, self.mask_token), masked, found)
        return found if self.num_oov_indices else self._requiring_known(x, found)

    def finished(self, indices: Any) -> Any:
        if self.output_mode == "int":
            return indices
        floats = self.dtype if self.dtype.is_floating else dtypes.float32
        if self.output_mode == "tf_idf":
            return self.encoded(indices, self.depth, floats) * cast(self._idf_weights(), floats)
        gives_integers = self.writer.generation >= 3
        return self.encoded(indices, self.depth, dtypes.int64 if gives_integers else floats)

    def _unknown_index(self, x: Any) -> Any:
        if x.dtype.is_integer and self.oov_method != "farmhash":
            return raw.FloorMod(x, self.num_oov_indices)
        return self.hashed(x, self.num_oov_indices, self.salt)

    def _requiring_known(self, x: Any, found: Any) -> Any:
        unknown = raw.GatherNd(x, raw.Where(found < 0))
        message = "these values are not in the vocabulary, and num_oov_indices is 0:"
        check = raw.Assert(raw.Equal(raw.Size(unknown), 0), [message, unknown])
        graph = self.translation.graph
        return graph.add_operation("Identity", [found], control_inputs=[check]).outputs[0]

    def _find(self, keys: Array, values: Array, x: Any, default: Any) -> Any:
        if self._table is None:
            self._table = self.translation.add_table(keys, values)
        default = to_array(default, dtypes.of_numpy(values.dtype))
        found = raw.LookupTableFindV2(self._table, x, default)
        found.set_shape(x.shape)
        return found

    def _stored_tokens(self) -> Array:
        tokens: Any = self.vocabulary
        if tokens is None and self.vocabulary_file is not None:
            tokens = self.vocabulary_file.replace(b"\r\n", b"\n").split(b"\n")
            if self.token_dtype.is_integer:
                tokens = [int(token) for token in tokens if token]
        if tokens is None:
            tokens = next((x for x in self.tables if x.dtype.kind != "f" and x.ndim == 1), None)
        if tokens is None:
            raise DataLossError("the file holds no vocabulary for it; save the model as .keras")
        return to_array(tokens, self.token_dtype)

    def _tokens(self) -> Array:
        """Without those for the mask and for unknown ones, which may be stored in front."""
        tokens = self._stored_tokens()
        if len(tokens) < self.first_token:
            return tokens
        special = [self.mask_token] * self.first_unknown + [self.oov_token] * self.num_oov_indices
        has_special = np.array_equal(
            to_array(special, self.token_dtype), tokens[: self.first_token]
        )
        return tokens[self.first_token :] if has_special else tokens

    def _idf_weights(self) -> Array:
        for table in self.tables:
            if table.dtype.kind == "f":
                return table
        if self.idf_weights is None:
            raise DataLossError("the file holds no idf_weights for it; save the model as .keras")
        weights = np.asarray(self.idf_weights, np.float32)
        front = self.first_token + len(self._tokens()) - len(weights)
        weights = np.pad(weights, (front, 0), constant_values=weights.mean())
        return np.pad(weights, (0, self.depth - len(weights)))
