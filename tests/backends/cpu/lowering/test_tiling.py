import pytest

from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.lowering.tiling import packing_for, row_runs
from tensorlet.executable.target import TARGETS


def tile_heights(rows, tall):
    heights = (tall, tall - 1, tall // 2)
    ends = (0, *row_runs(rows, *heights), rows)
    return [h for h, start, stop in zip(heights, ends, ends[1:]) for _ in range(start, stop, h)]


@pytest.mark.parametrize("tall", range(2, 9))
def test_tiles_cover_all_rows_and_only_the_last_repeats_any(tall):
    for rows in range(1, 100):
        heights = tile_heights(rows, tall)
        assert sum(heights[:-1]) < rows <= sum(heights)
        assert sum(heights) == rows or rows < tall * (tall - 1)


def test_a_few_rows_take_a_short_tile():
    found = {rows: tile_heights(rows, 8) for rows in (2, 4, 5, 11, 14)}
    assert found == {2: [4], 4: [4], 5: [7], 11: [7, 4], 14: [7, 7]}


def test_whole_panels_win_a_near_tie_if_the_rows_may_be_few():
    target = TARGETS["avx512"]
    assert packing_for(gemm_config(target), 512).width == 48
    assert packing_for(gemm_config(target), 512, has_open_rows=True).width == 64
