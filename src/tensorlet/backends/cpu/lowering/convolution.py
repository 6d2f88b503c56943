"""Dense and grouped convolution: the choice among the ways to compute it."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter

from tensorlet.backends.cpu.builder import Builder, Result, state_word
from tensorlet.backends.cpu.expressions import literal, load
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.lowering.direct import add_convolution, has_room_for_padding, padded
from tensorlet.backends.cpu.lowering.exactness import by_coarseness, needs_direct_sums
from tensorlet.backends.cpu.lowering.gemm import GemmJob, add_gemm, packed_in_each_run, pays_to_pack
from tensorlet.backends.cpu.lowering.paired_gemm import Pairing, packing_config, pairing_share
from tensorlet.backends.cpu.lowering.pruned_gemm import add_pruned_gemm, has_pruned_weights
from tensorlet.backends.cpu.lowering.reduced_gemm import add_reduced, config_for
from tensorlet.backends.cpu.lowering.sparse_gemm import (
    SKIPPING_OVERHEAD,
    add_sparse_gemm,
    by_density,
    may_skip_zeros,
)
from tensorlet.backends.cpu.lowering.spreading import (
    flag_unless_finite,
    pixels_at_once,
    spread_window,
)
from tensorlet.backends.cpu.lowering.strips import Banded
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.windows import add_depthwise, fits_window_kernel
from tensorlet.backends.cpu.lowering.winograd import add_winograd, best_schemes
from tensorlet.backends.cpu.primitives import (
    ANCHORS,
    is_float,
    primitive,
)
from tensorlet.backends.cpu.schedule.strips import is_beside_depthwise
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.lengths import smaller
from tensorlet.core.windows import Window
from tensorlet.executable.driver import State
from tensorlet.executable.packing import PackFilter, SpreadFilter
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of, windows_of

_LEAST_USUAL_DENSITY = 0.2
_MOST_SHARING = 8
"""Larger batches choose as this one does."""


def _accepts(op: Operation) -> bool:
    if not is_float(op) or op.attrs["data_format"] != "NHWC":
        return False
    return has_room_for_padding(shape_of(op.inputs[0]), windows_of(op))


@primitive(ANCHORS, "Conv2D", accepts=_accepts)
def _convolution(builder: Builder, op: Operation, result: Result) -> Banded | None:
    x, filter, windows = builder.view(op.inputs[0]), op.inputs[1], windows_of(op)
    *_, depth, filters = shape_of(filter)
    groups, target = x.shape[3] // depth, builder.target
    if groups > 1 and depth == 1 and fits_window_kernel(windows):
        return add_depthwise(builder, x, builder.view(filter), windows, result)
    whole = builder.wholes.get(op, op)
    if whole.inputs[0].op.type == "_LiteDynamicQuantize":
        from tensorlet.backends.cpu.lowering import quantized_gemm, quantized_rows

        if quantized_rows.takes_factors(builder, op):
            quantized_gemm.add_convolution_of_steps(builder, op, result)
            return None
    is_plain = builder.is_weight(filter) and groups == 1
    add_direct = partial(_add_direct, builder, x, filter, windows, result)
    is_free = is_plain and not is_beside_depthwise(whole, target)
    is_pointwise = all(w.taps == w.stride == 1 and not w.is_padded for w in windows)
    if is_free and is_pointwise and has_pruned_weights(builder, op):
        add_pruned_gemm(builder, x, filter, result)
        return None
    # The ways that round differently from direct sums, each with its share of their time.
    ways: list[tuple[float, Callable[[], Banded | None]]] = []
    may_skip = cache(partial(may_skip_zeros, builder, op.inputs[0], filter, op.outputs[0]))
    shared_by = 0 if is_plain else int(smaller(shape_of(whole.inputs[0])[0], _MOST_SHARING))
    found = best_schemes(target, windows, depth, filters, shared_by) if groups == 1 else None
    if found is not None and not needs_direct_sums(builder, whole.inputs[1]):
        add = partial(add_winograd, builder, x, filter, windows, found[0], result)
        if not is_plain:
            by_coarseness(builder, filter, result, add, partial(add_direct, 1))
            return None
        ways += [(found[1], add)]
    if is_free and (config := config_for(builder, op, depth)):
        ways += [(config.share, partial(add_reduced, builder, config, op, x, windows, result))]
    total_depth = math.prod(shape_of(filter)[:3])
    # No example's zeros may choose how another is rounded, and skipping gains more than pairs do.
    is_single = shape_of(whole.inputs[0])[0] == 1
    may_pair = is_plain and not ways and (is_single or not is_free or not may_skip())
    if may_pair and (pairing := Pairing.of(builder, op, total_depth)):
        if not is_free:
            return add_direct(1, pairing=pairing)
        paired = partial(add_direct, 1, skips_zeros=may_skip(), pairing=pairing)
        ways += [(pairing_share(target, total_depth, filters), paired)]

    skipping = partial(add_direct, 1, add_sparse_gemm, skips_zeros=True)
    if ways:
        share, add_quickest = min(ways, key=itemgetter(0))
        density = share - SKIPPING_OVERHEAD
        if density >= _LEAST_USUAL_DENSITY and is_single and may_skip():
            by_density(builder, x, result, skipping, add_quickest, density)
            return None
        return add_quickest()
    if is_free and may_skip():
        by_density(builder, x, result, skipping, partial(add_direct, 1, skips_zeros=True))
        return None
    pixels = pixels_at_once(target, windows[1], filters) if is_plain else 1
    if pixels == 1:
        return add_direct(1)
    # The zeros of a spread filter would pass an infinity or a NaN on to its neighbours.
    # The way without them must have the same bits, and a spread bias is not one row.
    result.may_start_from_bias = False
    result.fix_place(is_dense=True)
    condition = state_word(State.CONDITION, dtypes.int64)
    builder.assign(condition, literal(0, dtypes.int64))
    flag_unless_finite(builder, x, condition)
    builder.branch(partial(add_direct, 1), partial(add_direct, pixels))
    return None


def _add_direct(
    builder: Builder,
    x: View,
    filter: Output,
    windows: Sequence[Window],
    result: Result,
    pixels: int,
    add: Callable[[Builder, GemmJob], None] = add_gemm,
    *,
    skips_zeros: bool = False,
    pairing: Pairing | None = None,
) -> Banded | None:
    """With `pixels` neighbours of a row made together."""
    *_, depth, filters = shape_of(filter)
    groups, across = x.shape[3] // depth, windows[1]
    if pixels > 1:
        windows, filters = [windows[0], spread_window(across, pixels)], filters * pixels
    columns = filters // groups
    total_depth = windows[0].taps * windows[1].taps * depth
    config, is_weight = gemm_config(builder.target), builder.is_weight(filter)
    packing = packing_for(
        packing_config(builder.target, total_depth, columns) if is_weight else config,
        columns,
        skips_zeros=skips_zeros,
        vectors=builder.chosen("panel vectors"),
    )
    terms = None
    if is_weight:
        shape = (groups, packing.item_size(total_depth, columns))
        pack = PackFilter(packing, groups)
        transform = SpreadFilter(pack, pixels, across.stride) if pixels > 1 else pack
        plain = partial(builder.weight, transform, [filter], shape)
        terms, b = pairing.weights(builder, packing, columns, plain) if pairing else (None, plain())
    else:
        b = builder.rows(builder.view(filter), total_depth, groups, columns).transposed([1, 0, 2])
        if pays_to_pack(builder, b, x.shape[0] * windows[0].output * windows[1].output):
            b = packed_in_each_run(builder, b.reshape(1, *b.shape), packing.width).pick(0, 0)
    if any(window.is_padded for window in windows):
        x = padded(builder, x.shape, windows, load(x))
    banded = add_convolution(
        builder, x, b, windows, filters, packing.width, result, config, add, terms
    )
    step = builder.steps[-1]
    step.operations = step.operations * across.taps // windows[1].taps  # Less the added zeros.
    return banded
