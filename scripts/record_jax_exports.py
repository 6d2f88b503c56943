"""Export a few small JAX models as people do, for the tests that run without TensorFlow.

Needs TensorFlow and JAX together. Run it from the repository's root, as
`python -m scripts.record_jax_exports`. Each model comes with an input and JAX's result.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"

import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf

from tests.support.jax_exports import RECORDED

jax.config.update("jax_traceback_in_locations_limit", 0)  # Keeps paths out of the modules.
RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RANDOM.normal(size=shape).astype(np.float32)


def recurrent(weight: Any, x: Any) -> Any:
    def step(state: Any, row: Any) -> tuple[Any, Any]:
        state = jnp.tanh(state @ weight + row)
        return state, state

    states = lax.scan(step, x[:, 0], x.swapaxes(0, 1))[1].swapaxes(0, 1)
    return jax.nn.softmax(states @ x.mT) @ lax.stop_gradient(x)


def with_tensorflow_inside(weight: Any, x: Any) -> Any:
    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax2tf.call_tf(tf.math.cos, output_shape_dtype=like, call_tf_graph=True)(x @ weight) + 1


def for_litert(x: Any) -> Any:
    x = lax.pad(x, 1.0, [(0, 0, 0), (1, -1, 1), (0, 0, 0)])
    x = lax.reduce_window(x, np.inf, lax.min, (1, 2, 2), (1, 1, 1), "SAME", None, (1, 2, 1))
    return x.at[:, x[0, :3, 0].argmax() + jnp.arange(3)].set(x[:, :3])


def save(path: Path, network: Callable[..., Any], weight: Any, shape: Any, **options: Any) -> None:
    module = tf.Module()
    module.weight = tf.Variable(weight, name="weight")
    converted = jax2tf.convert(network, **options)
    module.serve = tf.function(
        lambda x: {"y": converted(module.weight, x)},
        input_signature=[tf.TensorSpec(shape, name="x")],
        autograph=False,
    )
    tf.saved_model.save(module, path, signatures=module.serve)


def keras_model() -> keras.Model:
    layers = keras.layers
    stack = [layers.Conv1D(4, 2), layers.BatchNormalization(), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((5, 3), name="x"), *stack, layers.MaxPooling1D()])


def export_all(folder: Path) -> None:
    keras.utils.set_random_seed(0)
    x, weight, model = normal(2, 5, 3), normal(3, 3), keras_model()
    save(
        folder / "jax2tf",
        recurrent,
        weight,
        [None, None, 3],
        polymorphic_shapes=[None, "b, t, _"],
        native_serialization_platforms=("tpu", "cpu"),
    )
    save(folder / "call_tf", with_tensorflow_inside, weight, x.shape, with_gradient=False)
    model.export(folder / "keras", verbose=False)
    traced = tf.function(jax2tf.convert(for_litert), autograph=False)
    function = traced.get_concrete_function(tf.TensorSpec(x.shape, name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], traced)
    (folder / "lite").write_bytes(converter.convert())
    np.savez(
        folder / "results.npz",
        x=x,
        jax2tf=recurrent(weight, x),
        gradient=jax.grad(lambda x: recurrent(weight, x).sum())(x),
        call_tf=jnp.cos(x @ weight) + 1,
        keras=model(x),
        lite=for_litert(jnp.asarray(x)),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(RECORDED, "w") as archive:
        export_all(Path(name))
        for path in sorted(filter(Path.is_file, Path(name).rglob("*"))):
            entry = zipfile.ZipInfo(path.relative_to(name).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
