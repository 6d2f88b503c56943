"""An immutable sequence whose changed copies share most of their storage."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.limits import require_memory

_BITS = 5
_WIDTH = 1 << _BITS
_MASK = _WIDTH - 1
_ITEM_BYTES = 8
_BLANK = (None,) * _WIDTH


@dataclass(frozen=True, slots=True, eq=False)
class PersistentVector:
    """A tree of tuples, in which None stands for an unset item or for a whole branch of them.

    Reading or replacing an item takes logarithmic time, and unset items take no room.
    """

    length: int = 0
    root: Any = None
    height: int = 0
    """The levels of tuples; at height 0 the root is the only item."""

    @classmethod
    def of(cls, items: Iterable[Any]) -> "PersistentVector":
        level = list(items)
        length, height = len(level), 0
        while len(level) > 1:
            level += _BLANK[: -len(level) % _WIDTH]
            level = [tuple(level[at : at + _WIDTH]) for at in range(0, len(level), _WIDTH)]
            height += 1
        return cls(length, level[0] if level else None, height)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        node = self.root
        for level in reversed(range(self.height)):
            if node is None:
                break
            node = node[index >> level * _BITS & _MASK]
        return node

    def to_list(self) -> list[Any]:
        require_memory(self.length * _ITEM_BYTES, f"a list of {self.length:,} items")
        nodes = [self.root]
        for level in reversed(range(self.height)):
            needed = -(-self.length >> level * _BITS)
            nodes = [child for node in nodes for child in node or _BLANK][:needed]
        return nodes[: self.length]

    def set(self, index: int, item: Any) -> "PersistentVector":
        """A copy with this item, grown if need be."""
        grown = self if index < self.length else self.resized(index + 1)
        root = _replaced(grown.root, grown.height, index, item)
        return PersistentVector(grown.length, root, grown.height)

    def resized(self, length: int) -> "PersistentVector":
        if length == self.length - 1:
            return PersistentVector(length, self.set(length, None).root, self.height)
        if length < self.length:
            return self.of(replace(self, length=length).to_list())
        height = max(self.height, -(-max(length - 1, 0).bit_length() // _BITS))
        return PersistentVector(length, self._root_at(height), height)

    def merged(
        self, other: "PersistentVector", combine: Callable[[Any, Any], Any]
    ) -> "PersistentVector":
        """Combines the items that both have set, and keeps those that only one has."""
        height = max(self.height, other.height)
        root = _merged(self._root_at(height), other._root_at(height), height, combine)
        return PersistentVector(max(self.length, other.length), root, height)

    def _root_at(self, height: int) -> Any:
        root = self.root
        for _ in range(height - self.height):
            root = None if root is None else (root, *_BLANK[1:])
        return root


def _replaced(node: Any, height: int, index: int, item: Any) -> Any:
    if height == 0:
        return item
    children = list(node or _BLANK)
    slot = index >> (height - 1) * _BITS & _MASK
    children[slot] = _replaced(children[slot], height - 1, index, item)
    return tuple(children)


def _merged(a: Any, b: Any, height: int, combine: Callable[[Any, Any], Any]) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if height == 0:
        return combine(a, b)
    return tuple([_merged(x, y, height - 1, combine) for x, y in zip(a, b)])
