"""Time ResNet-50 and a transformer as JAX exports, against TensorFlow's ops and against `jax.jit`.

    python benchmarks/jax_models.py [NAME ...] [--batch 1] [--rounds 15]

Each network comes in two forms. One is written over the layers of either library, with Flax's
formulas for JAX. The other is a Keras model on JAX, whose `.keras` file gives TensorFlow's ops.
Exports have a symbolic batch, as those of jax2tf do. The contenders take turns on one core.
"""

import argparse
import os
import tempfile
import time
from functools import partial

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["KERAS_BACKEND"] = "jax"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402

import tensorlet as tl  # noqa: E402


class JaxLayers:
    """As Flax writes them."""

    relu, softmax, einsum = map(staticmethod, (jax.nn.relu, jax.nn.softmax, jnp.einsum))

    def conv(self, x, kernel, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, [stride] * 2, "SAME", None, None, layout)

    def batch_norm(self, x, mean, variance, scale, offset):
        mean, variance, scale, offset = (
            v.reshape(1, 1, 1, -1) for v in (mean, variance, scale, offset)
        )
        return (x - mean) * (jax.lax.rsqrt(variance + 1e-5) * scale) + offset

    def max_pool(self, x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def mean(self, x, axes):
        return x.mean(axes)

    def embed(self, table, ids):
        return jnp.take(table, ids, axis=0)

    def gelu(self, x):
        return jax.nn.gelu(x, approximate=False)

    def layer_norm(self, x, scale, offset):
        mean = x.mean(-1)
        variance = jnp.maximum(0.0, jnp.square(x).mean(-1) - jnp.square(mean))
        return (x - mean[..., None]) * (jax.lax.rsqrt(variance[..., None] + 1e-6) * scale) + offset


class TensorFlowLayers:
    """As Keras writes them."""

    relu, softmax, einsum = map(staticmethod, (tl.nn.relu, tl.nn.softmax, tl.einsum))
    mean, embed, gelu = map(staticmethod, (tl.reduce_mean, tl.gather, tl.nn.gelu))

    def conv(self, x, kernel, stride):
        return tl.nn.conv2d(x, kernel, stride, "SAME")

    def batch_norm(self, x, mean, variance, scale, offset):
        factor = tl.math.rsqrt(variance + 1e-5) * scale
        return x * factor + (offset - mean * factor)

    def max_pool(self, x):
        return tl.nn.max_pool2d(x, 3, 2, "SAME")

    def layer_norm(self, x, scale, offset):
        mean = tl.reduce_mean(x, -1, keepdims=True)
        variance = tl.reduce_mean(tl.math.squared_difference(x, mean), -1, keepdims=True)
        factor = tl.math.rsqrt(variance + 1e-6) * scale
        return x * factor + (offset - mean * factor)


def resnet50(layers, weight, x):
    def conv(x, size, channels, stride=1, gain=1.0):
        kernel = weight((size, size, x.shape[-1], channels), (2 / size**2 / x.shape[-1]) ** 0.5)
        draws = [(0.1, 0.0), (0.1, 1.0), (0.1 * gain, gain), (0.1, 0.0)]
        statistics = [weight((channels,), *draw) for draw in draws]
        return layers.batch_norm(layers.conv(x, kernel, stride), *statistics)

    x = layers.max_pool(layers.relu(conv(x, 7, 64, 2)))
    for stage, count in enumerate((3, 4, 6, 3)):
        for block in range(count):
            width, stride = 64 << stage, 2 if stage and not block else 1
            y = layers.relu(conv(layers.relu(conv(x, 1, width)), 3, width, stride))
            shortcut = x if block else conv(x, 1, 4 * width, stride)
            x = layers.relu(shortcut + conv(y, 1, 4 * width, gain=0.2))
    logits = layers.einsum("bc,cn->bn", layers.mean(x, (1, 2)), weight((2048, 1000), 0.01))
    return layers.softmax(logits + weight((1000,), 0.1))


def transformer(layers, weight, ids, width=384, heads=12):
    def dense(equation, x, inputs, outputs):
        kernel = weight((*inputs, *outputs), np.prod(inputs) ** -0.5)
        return layers.einsum(equation, x, kernel) + weight(outputs, 0.1)

    def normalized(x):
        return layers.layer_norm(x, weight((width,), 0.1, 1.0), weight((width,), 0.1))

    x, split = layers.embed(weight((30522, width), 1.0), ids), (heads, width // heads)
    for _ in range(6):
        q, k, v = (dense("btc,chd->bthd", x, (width,), split) for _ in "qkv")
        scores = layers.softmax(layers.einsum("bqhd,bkhd->bhqk", q * split[1] ** -0.5, k))
        mixed = layers.einsum("bhqk,bkhd->bqhd", scores, v)
        x = normalized(x + dense("bthd,hdc->btc", mixed, split, (width,)))
        hidden = layers.gelu(dense("btc,cn->btn", x, (width,), (4 * width,)))
        x = normalized(x + dense("btn,nc->btc", hidden, (4 * width,), (width,)))
    return x


def keras_resnet50():
    return keras.applications.ResNet50(weights=None)


def keras_transformer(width=384, heads=12):
    layers, ids = keras.layers, keras.Input((128,), dtype="int32")
    x = layers.Embedding(30522, width)(ids)
    for _ in range(6):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return keras.Model(ids, x)


def from_layers(network, sample):
    """A function of weights and an input for JAX, its weights, and a run on TensorFlow's ops."""
    random, weights = np.random.default_rng(0), []

    def new_weight(shape, spread, mean=0.0):
        weights.append(random.normal(mean, spread, shape).astype(np.float32))
        return weights[-1]

    def in_jax(arrays, x):
        remaining = iter(arrays)
        return network(JaxLayers(), lambda *_: next(remaining), x)

    return in_jax, weights, running(partial(network, TensorFlowLayers(), new_weight), sample)


def from_keras(build, sample):
    keras.utils.set_random_seed(0)
    model = build()
    count = len(model.trainable_variables)
    weights = [x.numpy() for x in (*model.trainable_variables, *model.non_trainable_variables)]

    def in_jax(arrays, x):
        return model.stateless_call(arrays[:count], arrays[count:], x)[0]

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        loaded = tl.load(f"{folder}/model.keras", threads=1)
    feeds, (output,) = dict.fromkeys(loaded.inputs, sample), loaded.outputs
    return in_jax, weights, lambda: loaded.run(feeds)[output]


def running(build, sample):
    with tl.Graph().as_default() as graph:
        x = graph.placeholder(sample.dtype, [None, *sample.shape[1:]])
        y = build(x)
    return partial(tl.Session(graph, threads=1).run, y, {x: sample})


def contenders(prepare, sample):
    """A function of no arguments for each way to run the network."""
    in_jax, weights, from_tensorflow = prepare(sample)
    jitted, on_device = jax.jit(in_jax), jax.device_put(weights)
    spec = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("b"), *sample.shape[1:]), sample.dtype)
    exported = jax.export.export(jitted, platforms=["cpu"])(weights, spec)

    def call_module(x):
        return tl.raw_ops.XlaCallModule(
            args=[[*weights, x][index] for index in exported.module_kept_var_idx],
            version=exported.calling_convention_version,
            module=exported.mlir_module_serialized,
            Sout=[None],
            Tout=[tl.float32],
        )[0]

    return {
        "JAX export": running(call_module, sample),
        "TensorFlow ops": from_tensorflow,
        "jax.jit": lambda: np.asarray(jitted(on_device, sample)),
    }


def images(random, count):
    return random.normal(size=(count, 224, 224, 3)).astype(np.float32)


def tokens(random, count):
    return random.integers(0, 30522, (count, 128), np.int32)


NETWORKS = {
    "resnet50": (partial(from_layers, resnet50), images),
    "transformer": (partial(from_layers, transformer), tokens),
    "keras-resnet50": (partial(from_keras, keras_resnet50), images),
    "keras-transformer": (partial(from_keras, keras_transformer), tokens),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(NETWORKS), metavar="NAME")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    for name in options.names:
        prepare, make_sample = NETWORKS[name]
        runs = contenders(prepare, make_sample(np.random.default_rng(1), options.batch))
        *ours, expected = (run() for run in runs.values())
        for found in ours:
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
        times = {label: [] for label in runs}
        for _ in range(options.rounds):
            for label, run in runs.items():
                run()  # Brings its weights back into the cache.
                start = time.process_time()
                run()
                times[label].append(time.process_time() - start)
        export, *others = medians = [np.median(x) for x in times.values()]
        print(name, *(f"{label} {1e3 * x:.1f} ms" for label, x in zip(times, medians)), sep="  ")
        print(
            "  the export takes {:.2f} of TensorFlow's ops and {:.2f} of jax.jit".format(
                *(export / x for x in others)
            )
        )


if __name__ == "__main__":
    main()
