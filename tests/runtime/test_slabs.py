import mmap
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tensorlet.core import dtypes
from tensorlet.executable import pages
from tensorlet.executable.layouts import aligned_zeros
from tensorlet.formats import files
from tensorlet.runtime import weights
from tensorlet.runtime.slabs import Slabs

needs_huge_pages = pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages"
)


@needs_huge_pages
@pytest.mark.parametrize("page_seconds", [0, 1])
def test_arrays_keep_their_values_and_alignment_side_by_side(page_seconds):
    random, store = np.random.default_rng(0), Slabs()
    sizes = [1 << 20, *random.integers(1, 900_000, 57), 5_000_001, 3]
    kinds = zip(sizes, [np.int8, np.float32, np.int16] * 20)
    arrays = [random.integers(1, 99, [1, size]).astype(dtype) for size, dtype in kinds]
    arrays.append(np.arange(1, 5_000_000, dtype=np.int32))
    with mock.patch.object(pages, "_SLOW_PAGE_SECONDS", page_seconds):
        copies = [store.copy(array) for array in arrays]
    for array, copy in zip(arrays, copies):
        np.testing.assert_array_equal(copy, array, strict=True)
        assert copy.ctypes.data % 64 == 0 and not np.may_share_memory(copy, array)


@needs_huge_pages
def test_after_one_slow_huge_page_no_other_is_asked_for(monkeypatch):
    monkeypatch.setattr(pages.Pages, "_paused_until", 0)
    monkeypatch.setattr(pages, "_PAUSE_SECONDS", 1000)
    store, array = Slabs(), np.ones(3 << 20, np.uint8)
    with mock.patch.object(pages.Pages, "_seconds_to_touch", side_effect=[0, 0, 1]) as touch:
        assert all(store.copy(array).all() for _ in range(12))
        assert not aligned_zeros([3, 1 << 20], dtypes.float32).any()
    assert touch.call_count == 3


def test_small_models_and_strings_are_left_alone():
    store = Slabs()
    for array in np.ones(1000), np.full(200_000, b"", object), np.ones(0):
        assert store.copy(array) is None


def test_large_results_and_views_of_inputs_are_left_alone():
    source = np.ones(1 << 18)
    for result in np.ones(1 << 20), source[1:]:
        assert weights._in_slab(Slabs(), result, [source]) is result


@needs_huge_pages
def test_new_results_and_large_arrays_of_a_file_are_moved(tmp_path):
    np.arange(1 << 22, dtype=np.int32).tofile(tmp_path / "weights")
    stored = np.frombuffer(files.read(tmp_path / "weights"), np.int32)
    assert files.mapped_file_of(stored) is not None
    for result in stored, np.ones(1 << 18):
        moved = weights._in_slab(Slabs(), result, [stored])
        np.testing.assert_array_equal(moved, result, strict=True)
        assert not np.may_share_memory(moved, result)


def test_a_system_that_refuses_the_memory_costs_only_the_copy():
    with mock.patch.object(mmap, "mmap", side_effect=OSError):
        assert Slabs().copy(np.ones(1 << 20)) is None
