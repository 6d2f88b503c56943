"""Each maker adds a few nodes to a Drawing, and returns a float tensor or a list of them."""

import math

import numpy as np

import tensorlet as tl
from fuzz.drawing import dims
from tensorlet import raw_ops as raw

LIST = {"element_dtype": tl.float32}

SMOOTH = (
    *(raw.Relu, raw.Relu, raw.Relu6, raw.Tanh, raw.Sigmoid, raw.Neg, raw.Abs, raw.Erf, raw.Erfc),
    *(raw.Elu, raw.Selu, raw.Softplus, raw.Softsign, raw.Identity, raw.Sin),
    lambda x: raw.LeakyRelu(x, alpha=0.3),
    lambda x: raw.LeakyRelu(x, alpha=-1.5),
    lambda x: raw.Exp(-raw.Square(x)),
    lambda x: raw.Log(raw.Abs(x) + 0.5),
    lambda x: raw.Rsqrt(raw.Square(x) + 1),
    lambda x: raw.Sqrt(raw.Abs(x) + 1),
    lambda x: raw.Reciprocal(raw.Abs(x) + 1),
    lambda x: raw.ClipByValue(x, -0.5, 1.0),
    lambda x: x * raw.Sigmoid(x),
    lambda x: x * raw.Relu6(x + 3) * (1 / 6),
    lambda x: raw.Pow(x, 2.0),
    lambda x: raw.Pow(raw.Abs(x) + 0.5, -0.7),
    lambda x: raw.Log1p(raw.Abs(x)),
    lambda x: raw.Expm1(-raw.Abs(x)),
    lambda x: x * raw.Tanh(raw.Softplus(x)),
)
BINARY = (
    *(raw.AddV2, raw.AddV2, raw.Sub, raw.Mul, raw.Mul, raw.Maximum, raw.Minimum),
    raw.SquaredDifference,
    lambda a, b: a / (raw.Abs(b) + 0.5),
)
COMPARISONS = (raw.Less, raw.LessEqual, raw.Greater, raw.GreaterEqual, raw.Equal, raw.NotEqual)


def unary(d):
    return d.choice(SMOOTH)(d.tensor())


def binary(d):
    x = d.tensor()
    return d.choice(BINARY)(*d.sample([x, d.broadcastable(x)], 2))


def stepwise(d):
    x = d.tensor()
    sharp = x if d.is_exact(x) else d.placeholder(dims(x))
    mask = d.choice(COMPARISONS)(sharp, d.choice((0.0, 0.5, raw.Floor(sharp))))
    if d.chance(0.3):
        mask = d.choice((raw.LogicalAnd, raw.LogicalOr))(raw.LogicalNot(mask), sharp < 1)
    whole = tl.cast(raw.ClipByValue(sharp * 4, -100.0, 100.0), d.choice((tl.int32, tl.int64)))
    if d.chance(0.6):
        whole = d.choice((raw.AddV2, raw.Mul, raw.Sub, raw.Maximum, raw.FloorMod))(whole, 3)
    if d.chance(0.4):
        whole = tl.cast(whole, d.choice((tl.int8, tl.uint8, tl.int16, tl.bool)))
    if d.chance(0.3):
        d.results.append(d.choice((mask, whole)))
    kind = d.randrange(4)
    if kind == 0:
        return d.choice((raw.Floor, raw.Ceil, raw.Round, raw.Sign))(sharp) + x
    if kind == 1:
        return raw.SelectV2(mask, *d.sample([x, d.broadcastable(x)], 2))
    return x + tl.cast(mask if kind == 2 else whole, tl.float32) / 16


def _geometry(d, x, *, dilates, most_taps=7):
    """The taps and the attrs of a window that fits the image."""
    while True:
        taps = [d.choice((1, 1, 2, 3, 3, 3, 3, 5, most_taps))] * 2
        strides, dilations = [d.choice((1, 1, 1, 2, 2, 3))] * 2, [1, 1]
        if d.chance(0.25):
            taps[d.randrange(2)] = d.randint(1, most_taps)
        if dilates and strides == [1, 1] and d.chance(0.2):
            dilations = [d.randint(1, 3), d.randint(1, 3)]
        attrs = {"strides": [1, *strides, 1], "padding": d.choice(("SAME", "SAME", "VALID"))}
        pads = [0] * 4
        if dilates:
            attrs["dilations"] = [1, *dilations, 1]
            if d.chance(0.2):
                pads = [d.randint(0, 4) for _ in pads]
                attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *pads, 0, 0]}
        room = [dims(x)[1] + sum(pads[:2]), dims(x)[2] + sum(pads[2:])]
        fits = all((k - 1) * step < length for k, step, length in zip(taps, dilations, room))
        if fits or attrs["padding"] == "SAME":
            return taps, attrs


def _finished(d, y):
    """With what often follows a product."""
    if d.chance(0.5):
        y = y * d.weight(dims(y)[-1:]) if d.chance(0.3) else y
        y = y + d.weight(dims(y)[-1:])
    if d.chance(0.2):
        y = y + d.like(dims(y))
    return d.choice(SMOOTH[:5])(y) if d.chance(0.5) else y


def _image(d):
    x = d.tensor(lambda shape: len(shape) == 4 and 0 < shape[3] < 200, lambda: d.shape(4))
    if d.chance(0.15):
        margins = [[d.randint(0, 3), d.randint(0, 3)] for _ in range(2)]
        return raw.Pad(x, [[0, 0], *margins, [0, 0]])
    return x


def convolution(d):
    x = _image(d)
    taps, attrs = _geometry(d, x, dilates=True)
    channels = dims(x)[3]
    groups = d.choice([n for n in (1, 2, 3, channels) if channels % n == 0]) if d.chance(0.1) else 1
    if d.chance(0.15):
        attrs["strides"] = [1, d.randint(1, 3), d.randint(1, 3), 1]
    shape = [*taps, channels // groups, groups * max(d.length(70 // groups or 1), 1)]
    filter = d.weight(shape, math.prod(shape[:3]), is_finite=groups > 1)
    if d.chance(0.1) and attrs["padding"] != "EXPLICIT":
        turned = {name: [1, 1, *attrs[name][1:3]] for name in ("strides", "dilations")}
        y = raw.Conv2D(raw.Transpose(x, [0, 3, 1, 2]), filter, data_format="NCHW", **attrs | turned)
        return raw.Transpose(y, [0, 2, 3, 1])
    return _finished(d, raw.Conv2D(x, filter, **attrs))


def pointwise(d, x=None):
    x = _image(d) if x is None else x
    filter = d.weight([1, 1, dims(x)[3], max(d.length(), 1)], dims(x)[3])
    stride = d.choice((1, 1, 1, 2))
    return _finished(d, raw.Conv2D(x, filter, strides=[1, stride, stride, 1], padding="SAME"))


def depthwise(d, x=None):
    x = _image(d) if x is None else x
    taps, attrs = _geometry(d, x, dilates=True)
    shape = [*taps, dims(x)[3], d.choice((1, 1, 1, 2, 3))]
    filter = d.weight(shape, math.prod(taps), is_finite=True)
    return _finished(d, raw.DepthwiseConv2dNative(x, filter, **attrs))


def inverted_residual(d):
    """Large enough, now and then, for its layers to be fused by strips."""
    x = d.placeholder([d.randint(1, 2), d.randint(20, 70), d.randint(20, 70), d.length(16) or 3])
    wide = pointwise(d, x)
    middle = depthwise(d, wide)
    return [*d.sample([wide, middle], d.choice((0, 0, 0, 1))), pointwise(d, middle)]


def transposed_convolution(d):
    x = _image(d)
    batch, height, width, channels = dims(x)
    taps, stride, filters = d.randint(1, 4), d.randint(1, 3), d.length(17) or 1
    padding = d.choice(("SAME", "VALID"))
    extra = taps - stride if padding == "VALID" else 0
    sizes = [length * stride + extra if length else 0 for length in (height, width)]
    filter = d.weight([taps, taps, filters, channels], taps * channels, is_finite=True)
    attrs = {"strides": [1, stride, stride, 1], "padding": padding}
    return _finished(d, raw.Conv2DBackpropInput([batch, *sizes, filters], filter, x, **attrs))


def volume(d):
    """A convolution in three dimensions, or its transpose."""
    x = d.like([d.randint(1, 2), *(d.randint(5, 9) for _ in range(3)), d.length(33) or 1])
    steps = d.choice(("strides", "strides", "dilations"))
    attrs = {"strides": [1] * 5, "padding": d.choice(("SAME", "VALID"))}
    attrs[steps] = [1, *(d.randint(1, 2 + (steps == "strides")) for _ in range(3)), 1]
    shape = [*(d.randint(1, 3) for _ in range(3)), dims(x)[4], d.length(17) or 1]
    filter = d.weight(shape, math.prod(shape[:4]), is_finite=True)
    y = raw.Conv3D(x, filter, **attrs)
    if d.chance(0.5):
        y = raw.Conv3DBackpropInputV2(dims(x), filter, d.choice((y, d.like(dims(y)))), **attrs)
    return _finished(d, y)


def atrous_convolution(d):
    """A dilated convolution as TensorFlow 1 spells it."""
    x, rates = _image(d), [d.randint(1, 3), d.randint(2, 3)]
    extra = [-length % rate for length, rate in zip(dims(x)[1:3], rates)]
    pads = [[rate, rate + more] for rate, more in zip(rates, extra)]
    is_depthwise, channels = d.chance(0.4), dims(x)[3]
    shape = [3, 3, channels, 1 if is_depthwise else d.length(33) or 1]
    filter = d.weight(shape, 9 * channels, is_finite=is_depthwise)
    convolve = raw.DepthwiseConv2dNative if is_depthwise else raw.Conv2D
    y = convolve(raw.SpaceToBatchND(x, rates, pads), filter, strides=[1] * 4, padding="VALID")
    y = _finished(d, y) if d.chance(0.3) else y
    return _finished(d, raw.BatchToSpaceND(y, rates, [[0, more] for more in extra]))


def batch_norm(d):
    x = _image(d)
    scale, offset, mean, spread = (d.weight(dims(x)[3:], is_finite=True) for _ in range(4))
    variance = raw.Square(spread) + 0.5
    return raw.FusedBatchNormV3(x, scale, offset, mean, variance, is_training=False)[0]


def attention(d):
    batch, heads, depth = d.randint(1, 2), d.randint(1, 4), d.length(33) or 1
    queries, keys = (d.choice((1, 7, 33, 64, 130)) for _ in range(2))
    q, k, v = (
        raw.Transpose(d.like([batch, length, heads, depth]), [0, 2, 1, 3])
        for length in (queries, keys, keys)
    )
    scores = raw.BatchMatMulV2(q, k, adj_y=True) * depth**-0.5
    if d.chance(0.5):
        scores = scores + d.like(d.choice(([keys], [queries, keys], [batch, 1, 1, keys])))
    return raw.Transpose(raw.BatchMatMulV2(raw.Softmax(scores), v), [0, 2, 1, 3])


def choosing(d):
    x = d.tensor(lambda shape: 0 < len(shape) < 5 and 0 not in shape)
    sharp, axis = x if d.is_exact(x) else d.placeholder(dims(x)), d.randrange(len(dims(x)))
    places = d.choice((raw.ArgMax, raw.ArgMin))(sharp, axis)
    d.results.append(places)
    return raw.OneHot(places, dims(x)[axis], 1.0, 0.0, axis=axis) * x


def pool(d):
    x = _image(d)
    taps, attrs = _geometry(d, x, dilates=False, most_taps=d.choice((4, 9, dims(x)[1] or 1)))
    return d.choice((raw.MaxPool, raw.AvgPool))(x, ksize=[1, *taps, 1], **attrs)


def resize(d):
    x, corners = _image(d), d.choice(("align_corners", "half_pixel_centers"))
    size = [max(1, int(length * d.choice((0.5, 1.4, 2, 2)))) for length in dims(x)[1:3]]
    flags = {corners: d.chance(0.5)}
    if d.chance(0.2):
        return d.choice((raw.ResizeBilinearGrad, raw.ResizeBicubicGrad))(
            d.like([dims(x)[0], *size, dims(x)[3]]), x, **flags
        )
    if d.chance(0.15):
        return raw.ResizeArea(x, size, align_corners=flags[corners])
    method = d.choice((raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic))
    return method(x, size, **flags)


def in_half_precision(d):
    """Only steps that give the same bits on both engines, since rounding would magnify others."""
    x, dtype = d.tensor(), d.choice((tl.float16, tl.bfloat16))
    x = raw.Cast(x if d.is_exact(x) else d.placeholder(dims(x)), DstT=dtype)
    steps = (raw.Relu6, raw.Neg, raw.Square, raw.LeakyRelu, raw.Floor, lambda y: y * x + x)
    y = x
    for step in d.choices(steps, k=d.randint(0, 3)):
        y = step(y)
    return raw.Cast(y, DstT=tl.float32)


def crop(d):
    x, count = _image(d), d.randint(1, 5)
    boxes = d.numbers.integers(-2, 13, (count, 4)).astype(np.float32) / 10
    images = d.numbers.integers(0, dims(x)[0] or 1, count).astype(np.int32)
    size = [d.randint(1, 9), d.randint(1, 9)]
    return raw.CropAndResize(x, boxes, images, size) if dims(x)[0] else x


def window_gradient(d):
    x = _image(d)
    is_pool = d.is_exact(x) and d.chance(0.7)  # Rounding could move a maximum.
    taps, attrs = _geometry(d, x, dilates=not is_pool)
    if is_pool:
        y = raw.MaxPool(x, ksize=[1, *taps, 1], **attrs)
        return raw.MaxPoolGrad(x, y, d.like(dims(y)), ksize=[1, *taps, 1], **attrs)
    shape = [*taps, dims(x)[3], d.choice((1, 1, 2))]
    y = dims(raw.DepthwiseConv2dNative(x, np.zeros(shape, np.float32), **attrs))
    dy = d.weight(y, math.prod(y[:3]), is_finite=True)
    return raw.DepthwiseConv2dNativeBackpropFilter(x, shape, dy, **attrs)


def product(d):
    x = d.ranked(2)
    flips_a, flips_b = d.chance(0.25), d.chance(0.3)
    depth = dims(x)[-2 if flips_a else -1]
    batch = [d.choice((1, length)) for length in dims(x)[:-2]] if d.chance(0.5) else []
    y = d.weight([*batch, *[depth, d.length()][:: -1 if flips_b else 1]], depth)
    if d.chance(0.15):
        y, flips_b = x * max(depth, 1) ** -0.5, not flips_a
    if len(dims(x)) == len(dims(y)) == 2:
        return _finished(d, raw.MatMul(x, y, transpose_a=flips_a, transpose_b=flips_b))
    if d.chance(0.2):
        return raw.BatchMatMulV2(y, x, adj_x=not flips_b, adj_y=not flips_a)
    return _finished(d, raw.BatchMatMulV2(x, y, adj_x=flips_a, adj_y=flips_b))


def reduction(d):
    x = d.ranked(1)
    rank = len(dims(x))
    axes = [axis - rank * d.randrange(2) for axis in d.sample(range(rank), d.randint(0, rank))]
    reduce = d.choice((raw.Sum, raw.Mean, raw.Mean, raw.Max, raw.Min))
    axes = np.int32(axes[:1] if d.chance(0.5) else axes)
    if d.chance(0.4):
        return d.choice(BINARY)(x, reduce(x, axes, keep_dims=True))
    return reduce(x, axes, keep_dims=d.chance(0.5))


def normalization(d):
    x = d.ranked(1)
    if d.chance(0.5):
        return d.choice((raw.Softmax, raw.LogSoftmax))(x)
    centred = x - raw.Mean(x, -1, keep_dims=True)
    return _finished(d, centred * raw.Rsqrt(raw.Mean(centred * centred, -1, keep_dims=True) + 0.1))


def _reshaped(d, x):
    size, shape = math.prod(dims(x)), []
    for _ in range(d.randint(0, 3) if size else 0):
        shape.append(d.choice([n for n in range(1, 71) if size % n == 0]))
        size //= shape[-1]
    return raw.Reshape(x, d.sample([*shape, size], len(shape) + 1))


def _sliced(d, x):
    def cut(length):
        if length and d.chance(0.1):
            return d.randrange(-length, length)
        if not length or d.chance(0.4):
            return slice(None, None, d.choice((1, 1, 1, 2, -1, -2)))
        start = d.randrange(length)
        return slice(start, d.randint(start + 1, length), d.choice((1, 1, 1, 2, 3)))

    return x[tuple(map(cut, dims(x)))]


def _padded(d, x):
    if d.chance(0.2):
        amounts = [[d.randint(0, min(length, 2)) for _ in range(2)] for length in dims(x)]
        return raw.MirrorPad(x, amounts, mode="SYMMETRIC")
    amounts = [[d.choice((0, 0, 0, 1, 2)) for _ in range(2)] for _ in dims(x)]
    return raw.PadV2(x, amounts, d.choice((0.0, 0.0, -1.5)))


def _split(d, x):
    axis = d.randrange(len(dims(x)))
    first = d.randint(0, dims(x)[axis])
    return list(raw.SplitV(x, [first, -1], axis, num_split=2))


_MOVES = (
    *(_reshaped, _reshaped, _sliced, _sliced, _padded, _split),
    lambda d, x: raw.Transpose(x, d.sample(range(len(dims(x))), len(dims(x)))),
    lambda d, x: raw.ReverseV2(x, [d.randrange(len(dims(x)))]),
    lambda d, x: raw.ExpandDims(x, d.randint(0, len(dims(x)))),
    lambda d, x: raw.Squeeze(x),
    lambda d, x: raw.Tile(x, [d.choice((1, 1, 2)) for _ in dims(x)]),
    lambda d, x: raw.BroadcastTo(x, [2, *(3 if length == 1 else length for length in dims(x))]),
)


def movement(d):
    x = d.ranked(1, 5)
    y = d.choice(_MOVES)(d, x)
    if d.is_exact(x) and not isinstance(y, list):
        d.exact.add(y.name)
    return y


def concatenation(d):
    x = d.ranked(1, 5)
    shape, axis = dims(x), d.randrange(len(dims(x)))
    if d.chance(0.2):
        return raw.Pack([x, d.like(shape)], axis=axis)

    def off_axis(shape):
        return shape[:axis], shape[axis + 1 :], len(shape)

    fitting = [y for y in d.pool if off_axis(dims(y)) == off_axis(shape)]
    fitting.append(d.like([*shape[:axis], d.length(9), *shape[axis + 1 :]]))
    parts = [x, *d.choices(fitting, k=d.randint(1, 3))]
    return raw.ConcatV2(d.sample(parts, len(parts)), axis)


def gathering(d):
    x = d.ranked(1, 4)
    axis = d.randrange(len(dims(x)))
    shape, limit = [d.length(5) for _ in range(d.randint(0, 2))], max(dims(x)[axis], 1)
    fixed = d.numbers.integers(limit, size=shape)
    return raw.GatherV2(x, fixed if d.chance(0.3) else d.indices(shape, limit), axis)


def inner(d, operands, shape):
    """Within a branch or a loop: a few nodes, with a bounded result of this shape."""
    outer, was_in_function = d.pool, d.is_in_function
    d.pool, d.is_in_function = list(operands), True
    for _ in range(d.randint(0, 3)):
        x, kind = d.choice(d.pool), d.randrange(4)
        if kind == 0 and len(dims(x)) > 1:
            x = _finished(d, x @ d.weight([dims(x)[-1]] * 2, dims(x)[-1]))
        elif kind == 1 and dims(x):
            x = d.choice((raw.Softmax, lambda x: x[..., ::-1], lambda x: x[::-1]))(x)
        else:
            x = d.choice(BINARY)(x, d.like(shape))
        d.pool.append(raw.Tanh(x / 2) if d.chance(0.7) else raw.ClipByValue(x, -1.0, 1.0) / 2)
    result = d.pool[-1] if d.chance(0.7) else d.choice(d.pool)
    d.pool, d.is_in_function = outer, was_in_function
    return result


def branch(d):
    x = d.tensor()
    operands = [x, d.like(dims(x))]
    predicate = d.placeholder([], tl.bool) if d.chance(0.5) else d.placeholder([]) > 0

    def side():
        return tl.identity(inner(d, operands, dims(x)))

    return tl.cond(predicate, side, side)


def loop(d):
    """A counted loop over a list, with two states that it may swap, keep or share."""
    x = d.tensor(lambda shape: 1 < len(shape) < 5 and 0 < shape[0] < 13)
    (length, *shape), outside = dims(x), d.like(dims(x)[1:])
    items = raw.TensorListFromTensor(x, shape)
    first, stride = (0, 1) if d.chance(0.7) else (d.randint(0, 2), d.randint(1, 3))
    reads_backwards, writes_backwards, reads_own = d.chance(0.3), d.chance(0.3), d.chance(0.1)

    def step(time, a, b, results):
        source, place = (
            length - 1 - time if b else time for b in (reads_backwards, writes_backwards)
        )
        if d.chance(0.7):
            item = raw.TensorListGetItem(results if reads_own else items, source, shape, **LIST)
        else:
            item = x[source] if d.chance(0.5) else raw.GatherV2(x, source, 0)
        item = tl.ensure_shape(item, shape)
        a, b, y = (inner(d, d.sample([outside, a, b, item], 4), shape) for _ in range(3))
        y = d.choice((a, y, y + tl.cast(time, tl.float32)))
        return time + stride, a, b, raw.TensorListSetItem(results, place, y)

    results = items if d.chance(0.2) else raw.TensorListReserve(shape, length, **LIST)
    start = (first, d.like(shape), d.like(shape), results)
    _, a, b, results = tl.while_loop(lambda time, *_: time < length, step, start)
    stacked = tl.ensure_shape(raw.TensorListStack(results, shape, **LIST), dims(x))
    return d.sample([a, b, stacked], d.randint(1, 3))


def shape_from_data(d):
    x = d.ranked(2, 4)
    rows = tl.boolean_mask(x, d.placeholder(dims(x)[:1]) > 0)
    y = d.choice(SMOOTH)(rows @ d.weight([dims(x)[-1], d.length()], dims(x)[-1]))
    if d.chance(0.5):
        d.results.append(raw.Reshape(y, [raw.Shape(y)[0], math.prod(dims(y)[1:])]))
    return raw.Sum(y, 0)


def assignment(d):
    """Changes a variable that earlier nodes may have read, and reads it again."""
    if not d.variables or d.chance(0.3):
        before = d.variable(d.array(dims(d.tensor())))
        d.pool.append(before)
    handle, shape = d.choice(d.variables)
    change = raw.Tanh(d.like(list(shape))) / 8
    op_type = d.choice(("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"))
    earlier = [op for op, _ in handle.consumers if op not in d.initializers]
    write = d.graph.add_operation(op_type, [handle, change], control_inputs=earlier)
    d.assignments.append(write)
    attrs = {"dtype": tl.float32}
    return d.graph.add_operation("ReadVariableOp", [handle], attrs, control_inputs=[write]).outputs[
        0
    ]


def wide_layers(d):
    """Large enough to skip zeros in the inputs or the weights, or to round the factors."""
    depth, width = (d.choice((64, 72, 128, 130, 200, 256)) for _ in range(2))
    x = d.placeholder([d.choice((1, 1, 2)), d.choice((5, 9, 12)), d.choice((8, 15)), depth])
    x = raw.Relu(x - d.choice((-1.0, 0.3, 1.0))) if d.chance(0.7) else x
    taps, stride = d.choice(((1, 1), (1, 1), (1, 2), (2, 1), (3, 1), (3, 2)))
    weights = d.array([taps, taps, depth, width], (taps * taps * depth) ** -0.5)
    weights *= d.numbers.random(weights.shape) < d.choice((1, 1, 0.2))
    if taps == 1 and d.chance(0.5):
        return x @ weights[0, 0]
    return raw.Conv2D(x, weights, strides=[1, stride, stride, 1], padding="SAME")


WEIGHTS = {
    wide_layers: 2,
    unary: 8,
    binary: 10,
    stepwise: 3,
    convolution: 8,
    pointwise: 4,
    depthwise: 4,
    inverted_residual: 1,
    transposed_convolution: 1,
    atrous_convolution: 1,
    volume: 1,
    batch_norm: 1,
    attention: 1,
    choosing: 1,
    pool: 4,
    resize: 2,
    crop: 1,
    in_half_precision: 1,
    window_gradient: 1,
    product: 6,
    reduction: 5,
    normalization: 2,
    movement: 14,
    concatenation: 6,
    gathering: 2,
    branch: 1,
    loop: 3,
    shape_from_data: 1,
    assignment: 1,
}
