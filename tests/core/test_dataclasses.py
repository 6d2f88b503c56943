import copy
import dataclasses
import inspect
from dataclasses import FrozenInstanceError, field, replace
from typing import ClassVar

import pytest

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property


@pytest.fixture(params=[dataclasses.dataclass, dataclass], ids=["standard", "ours"])
def decorator(request):
    return request.param


def test_fields_defaults_and_factories(decorator):
    @decorator
    class Item:
        kind: ClassVar[str] = "item"
        size: int
        name: str = "x"
        parts: list = field(default_factory=list, repr=False)
        seen: set = field(default_factory=set, init=False, compare=False)
        last: int = field(default=3, kw_only=True)

        def __post_init__(self):
            self.seen.add(self.size)

    assert list(inspect.signature(Item).parameters) == ["size", "name", "parts", "last"]
    assert repr(Item(1, last=4)).endswith("Item(size=1, name='x', seen={1}, last=4)")
    assert Item(1).parts is not Item(1).parts
    assert Item(1, "y", [2]) == replace(Item(5, parts=[2]), size=1, name="y") != Item(1, "y")
    with pytest.raises(TypeError, match="unhashable"):
        hash(Item(1))
    with pytest.raises(TypeError, match=r"Item.__init__\(\) missing 1"):
        Item()


def test_frozen_classes_are_keys_and_do_not_change(decorator):
    @decorator(frozen=True)
    class One:
        size: int

        @cached_property
        def twice(self):
            return 2 * self.size

    @decorator(frozen=True)
    class Two(One):
        pass

    @decorator(frozen=True)
    class Empty:
        pass

    assert len({Two(1), One(1), One(1), One(2), Empty(), Empty()}) == 4
    assert copy.deepcopy(One(2)).twice == 4
    with pytest.raises(FrozenInstanceError):
        One(1).size = 2
    with pytest.raises(FrozenInstanceError):
        del One(1).size


def test_a_class_keeps_its_own_methods_and_may_compare_by_identity(decorator):
    @decorator(eq=False)
    class Named:
        name: str

        def __repr__(self):
            return self.name

    class Shouted(Named):
        def __init__(self, name):
            super().__init__(name.upper())

    assert repr(Shouted("a")) == "A"
    assert len({Named("a"), Named("a")}) == 2


def test_early_and_late_instances_are_made_and_refused_alike():
    @dataclass(frozen=True, slots=True)
    class Item:
        size: int
        name: str = "x"
        parts: list = field(default_factory=list)

    for _ in range(20):
        assert dataclasses.astuple(Item(1, parts=[2])) == (1, "x", [2])
        assert copy.deepcopy(Item(name="y", size=3)) == Item(3, "y", [])

    wrong = [((), {}), ((1, 2, 3, 4), {}), ((1,), {"size": 1}), ((1,), {"other": 1})]
    for positional, named in wrong:
        fresh = dataclass(type("Fresh", (), {"__annotations__": {"size": int}}))
        for cls in Item, fresh:
            with pytest.raises(TypeError):
                cls(*positional, **named)
