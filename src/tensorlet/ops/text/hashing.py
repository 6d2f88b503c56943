"""Ops that hash strings and tensors."""

import math
from functools import partial

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import Elementwise, map_strings, quoted
from tensorlet.ops.text.hashes import fingerprint64, fingerprints, murmur64, siphash

_FINGERPRINT_BYTES = 8


@op("StringToHashBucketFast", traits=Trait.IRREGULAR)
class StringToHashBucketFast(Elementwise):
    num_buckets: int

    def hashes(self, texts: Array) -> Array:
        return fingerprints(texts)

    def run(self, texts: Array) -> Array:
        return self.hashes(texts) % np.uint64(self.num_buckets)


@op("StringToHashBucket", traits=Trait.IRREGULAR)
class StringToHashBucket(StringToHashBucketFast):
    def hashes(self, texts: Array) -> Array:
        return map_strings(murmur64, texts, np.uint64)


@op("StringToHashBucketStrong", traits=Trait.IRREGULAR)
class StringToHashBucketStrong(StringToHashBucketFast):
    key: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.key) != 2:
            raise InvalidArgumentError(f"the key must have 2 items, but has {len(self.key)}")

    def hashes(self, texts: Array) -> Array:
        return map_strings(partial(siphash, self.key), texts, np.uint64)


@op("Fingerprint")
class Fingerprint(Op):
    def infer(self, data: Spec, method: Spec) -> Shape:
        method.require_rank(0, "the method")
        name = method.item()
        if name not in (None, b"farmhash64"):
            raise InvalidArgumentError(f"the only method is 'farmhash64', not {quoted(name)}")
        if data.dtype.kind == "handle":
            raise InvalidArgumentError(f"{data.dtype.name} tensors have no fingerprint")
        data.require_min_rank(1, "the data")
        return data.dim(0), _FINGERPRINT_BYTES

    def run(self, data: Array, method: Array) -> Array:
        rows = data.reshape(len(data), math.prod(data.shape[1:]))
        if rows.dtype.hasobject:
            rows = fingerprints(rows).astype("<u8")
            if rows.shape[1] == 1:
                return rows.view(np.uint8)
        prints = np.array([fingerprint64(row.tobytes()) for row in rows], "<u8")
        return prints.reshape(-1, 1).view(np.uint8)
