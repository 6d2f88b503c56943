"""A model that holds the ops of TensorFlow Addons."""

from functools import partial

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

from scripts.add_ons.exporting import save

_TIMES = {
    "%Y-%m-%dT%H:%M:%E*S%Ez": [b"2019-05-17T23:56:09.05Z", b"1969-12-31T23:59:59.9999-03:30"],
    "%F %T": [b" 2024-02-29   1:2:60 ", b"1600-1-1 00:00:00"],
    "%a %d %b %y %I:%M %p %z": [b"Mon 3 march 68 12:30 AM +0100", b"friday 31 DEC 69 1:05 pm -07"],
    "%s": [b"-12", b"1700000000"],
    "%E4Y%m%d %E3S": [b"20200102 07.123456789123", b"00010101 59"],
}


def floats(rng, *shape, scale=1):
    return (rng.normal(size=shape) * scale).astype(np.float32)


def warps(rng):
    points = floats(rng, 2, 3, 4, 2, scale=3)
    return [floats(rng, 2, *rng.integers(1, 6, 3)), np.where(points > 2, points.round(), points)]


def costs(a, b):
    a, b = (tf.ensure_shape(x, [1, 6, 7, 3]) for x in (a, b))  # Its shape rule needs them.
    settings = (1, 2, 1, 2, 4), (3, 2, 2, 1, 3), (3, 1, 1, 1, 0)
    layers = [tfa.layers.CorrelationCost(*x, "channels_last") for x in settings]
    layers.append(tfa.layers.CorrelationCost(1, 1, 1, 1, 1, "channels_first"))
    return [layer([a, b]) for layer in layers]


def bags(ids, table, weights):
    from tensorflow_addons.layers.embedding_bag import _embedding_bag

    return _embedding_bag(ids, table, weights), _embedding_bag(ids, table, combiner="mean")


def times(*texts):
    units = "SECOND", "MILLISECOND", "MICROSECOND", "NANOSECOND"
    return [tfa.text.parse_time(x, form, unit) for x, form in zip(texts, _TIMES) for unit in units]


def masks(rng, *shape):
    return [(rng.random(shape) < rng.choice([0.5, 0.97])) * rng.integers(1, 3, shape, np.uint8)]


def ops_model(path, is_small):
    adjust = partial(
        tfa.image.adjust_hsv_in_yiq, delta_hue=0.7, scale_saturation=1.5, scale_value=0.8
    )
    cases = {
        "resampler": (tfa.image.resampler, warps),
        "hsv": (adjust, lambda rng: [floats(rng, 2, 4, 3)]),
        "distances": (tfa.image.euclidean_dist_transform, lambda rng: masks(rng, 2, 5, 7, 2)),
        "components": (tfa.image.connected_components, lambda rng: masks(rng, 2, 9, 8)),
        "costs": (costs, lambda rng: floats(rng, 2, 1, 6, 7, 3)),
        "bags": (
            bags,
            lambda rng: [rng.integers(5, size=(3, 4)), floats(rng, 5, 2), floats(rng, 3, 4)],
        ),
        "times": (times, lambda rng: [np.array(x, object) for x in _TIMES.values()]),
    }
    return save(path, cases)


MODELS = {"ops": ops_model}
