"""Time a transformer on 500 lengths in random order, first calls included, against steady calls.

    python benchmarks/lengths.py [--width 384] [--layers 6] [--batch 1] [--threads 1]

The cache on disk starts empty, and there is one call to warm up.
"""

import argparse
import os
import tempfile
import time

import numpy as np

import tensorlet as tl

LENGTHS = range(8, 508)
HEAD = 32


def encoder(ids, width, layers):
    """As BERT's is written: it takes its lengths from the input, and masks padding."""
    random = np.random.default_rng(0)

    def weight(*shape):
        return (random.normal(size=shape) * shape[0] ** -0.5).astype(np.float32)

    def dense(x, size):
        return tl.matmul(x, weight(x.shape[-1], size)) + weight(size)

    def normalized(x):
        centred = x - tl.reduce_mean(x, -1, keepdims=True)
        variance = tl.reduce_mean(centred * centred, -1, keepdims=True)
        return centred * tl.math.rsqrt(variance + 1e-12) * (1 + weight(width)) + weight(width)

    batch, length = tl.shape(ids)[0], tl.shape(ids)[1]
    x = tl.gather(weight(1000, width), ids) + tl.gather(weight(512, width), tl.range(length))
    mask = tl.cast(tl.math.equal(ids, 0), tl.float32)[:, None, None] * -1e9
    for _ in range(layers):
        heads = (tl.reshape(dense(x, width), [batch, length, width // HEAD, HEAD]) for _ in "qkv")
        q, k, v = (tl.transpose(part, [0, 2, 1, 3]) for part in heads)
        scores = tl.nn.softmax(tl.matmul(q, k, transpose_b=True) * HEAD**-0.5 + mask)
        mixed = tl.reshape(tl.transpose(tl.matmul(scores, v), [0, 2, 1, 3]), [batch, length, width])
        x = normalized(x + dense(mixed, width))
        x = normalized(x + dense(tl.nn.gelu(dense(x, 4 * width)), width))
    return tl.reduce_mean(x, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"width": 384, "layers": 6, "batch": 1, "threads": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    graph, random = tl.Graph(), np.random.default_rng(1)
    with graph.as_default():
        ids = graph.placeholder(tl.int32, [None, None])
        result = encoder(ids, options.width, options.layers)
    session = tl.Session(graph, threads=options.threads)

    def seconds(length):
        feeds = {ids: random.integers(1, 1000, (options.batch, length), np.int32)}
        start = time.perf_counter()
        session.run(result, feeds)
        return time.perf_counter() - start

    seconds(128)
    order = random.permutation(LENGTHS).tolist()
    first = np.array([seconds(length) for length in order])
    steady = np.array([min(seconds(length) for _ in range(2)) for length in order])
    extra = first - steady
    print(f"first calls {first.sum():.2f} s, steady calls {steady.sum():.2f} s")
    print(
        f"ratio {first.sum() / steady.sum():.3f}; a new length adds {np.median(extra) * 1e3:.2f} ms"
    )
    print("the largest additions, in ms:", (np.sort(extra)[::-1][:8] * 1e3).round().tolist())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TENSORLET_CACHE_DIR"]:
        main()
