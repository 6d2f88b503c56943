import weakref

import pytest

from tensorlet.runtime.native import arenas


@pytest.fixture
def lender(monkeypatch):
    monkeypatch.setattr(arenas, "KEPT_BYTES", 1000)
    monkeypatch.setattr(arenas, "IDLE_SECONDS", 1000)
    return arenas.Arenas()


def use(lender, nbytes):
    arena = lender.borrow(nbytes)
    lender.give_back(arena)
    return weakref.ref(arena.memory)


def test_a_small_arena_is_kept_and_one_large_call_pins_nothing(lender):
    small = use(lender, 1000)
    assert use(lender, 5000)() is None
    assert use(lender, 500)() is small() is not None


def test_large_calls_in_a_row_share_an_arena_until_they_stop(lender, monkeypatch):
    use(lender, 5000)
    kept = use(lender, 5000)
    arena = lender.borrow(4000)
    assert arena.memory is kept()
    monkeypatch.setattr(arenas, "IDLE_SECONDS", 0)
    lender.give_back(arena)
    del arena
    lender._release.join()
    assert kept() is None
