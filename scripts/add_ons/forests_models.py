"""Decision forests of every kind of task, test and learner."""

from functools import partial

import numpy as np
import tensorflow as tf
import tensorflow_decision_forests as tfdf
import ydf

from scripts.add_ons.exporting import Signature, as_arrays, save

_WORDS = np.array(
    [b"", b"red", b"green", b"blue", b"\xc3\xa9", *(b"%d" % i for i in range(40))], object
)
_NAMES = "a", "b", "word", "code", "flag"


def features(rng, count=None):
    """With missing and unknown values."""
    count = count or rng.integers(1, 9)
    a, b = np.where(rng.random((2, count)) < 0.1, np.nan, rng.normal(size=(2, count)))
    top = 6 if count > 99 else 9
    lengths = rng.integers(0, 4, count)
    return [
        *(a.astype(np.float32), b.astype(np.float32), rng.choice(_WORDS, count)),
        *(rng.integers(-1, top, count), rng.random(count) < 0.5),
        *(rng.choice(_WORDS[1:top], lengths.sum()), lengths),
    ]


def named(inputs, has_sets):
    found = dict(zip(_NAMES, inputs))
    found["flag"] = tf.cast(found["flag"], tf.float32)
    if has_sets:
        found["words"] = tf.RaggedTensor.from_row_lengths(*inputs[5:], validate=False)
    return found


def forest(path, is_small, *, learner, classes=0, task=None, has_sets=False, **options):
    rng = np.random.default_rng(0)
    a, b, word, code, flag, _, lengths = inputs = features(rng, 400)
    score = np.nan_to_num(a, nan=2) + np.nan_to_num(b) * flag + code % 2 + lengths / 2
    score += [sum(x) % 3 for x in word]
    labels = (score.argsort().argsort() * classes // 400) if classes else abs(score)
    columns = named(inputs, has_sets)
    if "uplift_treatment" in options:
        columns["group"] = rng.integers(2, size=400)
    if "ranking_group" in options:
        columns["group"] = rng.choice(_WORDS[1:], 400)
    model = getattr(tfdf.keras, learner)(
        task=getattr(tfdf.keras.Task, task or ("CLASSIFICATION" if classes else "REGRESSION")),
        features=[tfdf.keras.FeatureUsage("code", tfdf.keras.FeatureSemantic.CATEGORICAL)],
        verbose=0,
        **{"max_depth": 4 if is_small else 9} | options,
        **({} if learner == "CartModel" else {"num_trees": 3 if is_small else 20}),
    )
    model.fit(tf.data.Dataset.from_tensor_slices((columns, labels)).batch(400), verbose=0)
    model._ensure_model_get_leaves_ready()

    def predict(*inputs):
        return model(named(inputs, has_sets)), model.call_get_leaves(named(inputs, has_sets))

    return save(path, {"predict": (predict, features)}, [model])


def by_name(rng, count=None):
    return dict(zip(_NAMES, features(rng, count)))


def exported_by_ydf(path, is_small, *, learner, **options):
    """Unlike Decision Forests, it has boolean features, and compresses its nodes."""
    columns = by_name(np.random.default_rng(0), 400)
    label = (np.nan_to_num(columns["a"]) > columns["flag"]) ^ (columns["code"] == 3)
    columns["word"] = columns["word"].astype(bytes)
    learn = getattr(ydf, learner)(label="y", num_trees=3 if is_small else 20, **options)
    learn.train(columns | {"y": label}, verbose=0).to_tensorflow_saved_model(str(path), mode="tf")
    loaded = tf.saved_model.load(str(path))

    def run(inputs):
        return as_arrays(loaded.signatures["serving_default"](**inputs))

    return {"serving_default": Signature(by_name, run)}


boosted = partial(forest, learner="GradientBoostedTreesModel")
bagged = partial(forest, learner="RandomForestModel", compute_oob_performances=False)

MODELS = {
    "two_classes": partial(boosted, classes=2, has_sets=True),
    "four_classes": partial(boosted, classes=4, split_axis="SPARSE_OBLIQUE"),
    "logit": partial(boosted, classes=2, apply_link_function=False),
    "logits": partial(boosted, classes=3, apply_link_function=False),
    "focal": partial(boosted, classes=2, loss="BINARY_FOCAL_LOSS"),
    "poisson": partial(boosted, loss="POISSON", discretize_numerical_features=True),
    "ranking": partial(boosted, classes=4, task="RANKING", ranking_group="group"),
    "votes": partial(bagged, classes=3, has_sets=True, allow_na_conditions=True),
    "shares": partial(
        bagged, classes=2, winner_take_all=False, missing_value_policy="LOCAL_IMPUTATION"
    ),
    "regression": partial(bagged, split_axis="SPARSE_OBLIQUE"),
    "uplift": partial(bagged, classes=2, task="CATEGORICAL_UPLIFT", uplift_treatment="group"),
    "by_ydf": partial(exported_by_ydf, learner="GradientBoostedTreesLearner"),
    "one_tree": partial(forest, learner="CartModel", classes=3),
}
