"""TensorMap ops: an immutable map from tensors to tensors."""

from dataclasses import field
from typing import Any

from tensorlet.core import shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box, unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.state import values


def _hashable(key: Array) -> tuple[Any, ...]:
    return key.dtype, key.shape, *key.ravel().tolist()


@dataclass(frozen=True, eq=False)
class TensorMap:
    entries: dict[Any, tuple[Array, Array]] = field(default_factory=dict)
    """Each key and its value, by the key's hashable form."""

    def zeros_like(self) -> "TensorMap":
        return TensorMap()

    def __add__(self, other: object) -> "TensorMap":
        if not isinstance(other, TensorMap):
            return NotImplemented
        sums = {
            name: (key, values.add(value, other.entries[name][1]))
            for name, (key, value) in self.entries.items()
            if name in other.entries
        }
        return TensorMap(self.entries | other.entries | sums)

    def value_of(self, key: Array) -> Array:
        entry = self.entries.get(_hashable(key))
        if entry is None:
            raise InvalidArgumentError(f"the map has no key {key}")
        return entry[1]

    def without(self, key: Array) -> "TensorMap":
        removed = _hashable(key)
        return TensorMap({name: entry for name, entry in self.entries.items() if name != removed})


class _GivesScalar(Op):
    def infer(self, *inputs: Spec) -> Shape:
        return ()


@op("EmptyTensorMap")
class EmptyTensorMap(_GivesScalar):
    def run(self) -> Array:
        return box(TensorMap())


@op("TensorMapSize")
class TensorMapSize(_GivesScalar):
    differentiable = False

    def run(self, handle: Array) -> int:
        return len(unbox(handle, TensorMap).entries)


@op("TensorMapHasKey")
class TensorMapHasKey(_GivesScalar):
    differentiable = False

    def run(self, handle: Array, key: Array) -> bool:
        return _hashable(key) in unbox(handle, TensorMap).entries


@op("TensorMapInsert")
class TensorMapInsert(_GivesScalar):
    def run(self, handle: Array, key: Array, value: Array) -> Array:
        return box(TensorMap(unbox(handle, TensorMap).entries | {_hashable(key): (key, value)}))

    def gradient(self, dy: Any, y: Any, handle: Any, key: Any, value: Any) -> Gradients:
        # Adding a zero makes sure that the key is there, even if it was never looked up.
        zero = raw.TensorMapInsert(raw.ZerosLike(dy), key, raw.ZerosLike(value))
        whole = raw.AddN([dy, zero])
        return (
            raw.TensorMapErase(whole, key, value_dtype=value.dtype),
            None,
            raw.TensorMapLookup(whole, key, value_dtype=value.dtype),
        )


@op("TensorMapErase")
class TensorMapErase(_GivesScalar):
    ignored = ("value_dtype",)

    def run(self, handle: Array, key: Array) -> Array:
        source = unbox(handle, TensorMap)
        source.value_of(key)
        return box(source.without(key))

    def gradient(self, dy: Any, y: Any, handle: Any, key: Any) -> Gradients:
        return dy, None


@op("TensorMapLookup")
class TensorMapLookup(Op):
    value_dtype: DType

    def infer(self, handle: Spec, key: Spec) -> Shape:
        return None

    def run(self, handle: Array, key: Array) -> Array:
        return _checked(unbox(handle, TensorMap).value_of(key), self.value_dtype)

    def gradient(self, dy: Any, y: Any, handle: Any, key: Any) -> Gradients:
        return raw.TensorMapInsert(raw.ZerosLike(handle), key, dy), None


@op("TensorMapStackKeys")
class TensorMapStackKeys(Op):
    key_dtype: DType
    differentiable = False

    def infer(self, handle: Spec) -> Shape:
        return None

    def run(self, handle: Array) -> Array:
        entries = unbox(handle, TensorMap).entries
        keys = [_checked(key, self.key_dtype) for key, _ in entries.values()]
        if not keys:
            raise InvalidArgumentError("the map is empty, so the keys' shape is unknown")
        for key in keys:
            shapes.merge(keys[0].shape, key.shape, "the keys' shapes")
        return values.stack(keys, keys[0].shape, self.key_dtype)


def _checked(item: Array, dtype: DType) -> Array:
    if item.dtype != dtype.dtype:
        raise InvalidArgumentError(f"the map holds {item.dtype.name}, not {dtype.name}")
    return item
