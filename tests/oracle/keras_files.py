"""Saves models with the real Keras 3 and tf-keras, and holds ours against their results."""

import warnings

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import tensorlet as tl

LIBRARIES = {"keras": keras, "tf_keras": tf_keras}


def randomize(model, rng, scale=0.5):
    """Keras starts many weights at 0 or 1, which would hide a mix-up."""
    for weight in model.weights:
        if hasattr(weight, "assign") and "float" in str(weight.dtype) and None not in weight.shape:
            value = rng.normal(size=tuple(weight.shape)) * scale
            is_positive = "variance" in weight.name or "stddev" in weight.name
            weight.assign((abs(value) + 0.5 if is_positive else value).astype(np.float32))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def save(model, folder, container):
    path = folder / f"model.{container}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if container == "json":
            path.write_text(model.to_json())
            model.save_weights(folder / "model.weights.h5")
        else:
            model.save(path)
    return path


def results_of(model, arrays):
    tensors = [tf.constant(array) for array in arrays]
    results = model(tensors if len(tensors) > 1 else tensors[0], training=False)
    return [np.asarray(y) for y in tf.nest.flatten(results)]


def differences(path, arrays, expected, tolerance=1e-4, **options):
    """A line for each output that is not Keras's."""
    model = tl.load(path, **{"engine": "reference", **options})
    results = model.run(dict(zip(model.inputs, arrays, strict=True)))
    lines = []
    for (name, got), want in zip(results.items(), expected, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            lines.append(f"{name}: {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        elif not _are_close(got, want, tolerance):
            lines.append(f"{name}: {got.ravel()[:4]}, not {want.ravel()[:4]}")
    return lines


def _are_close(got, want, tolerance):
    if want.dtype.kind in "Obiu":
        return np.array_equal(got, want)
    got, want = got.astype(np.float64), want.astype(np.float64)
    bound = tolerance * max(np.nanmax(abs(want), initial=0), 0.01)
    return np.allclose(got, want, rtol=tolerance, atol=bound, equal_nan=True)
