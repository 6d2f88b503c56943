import itertools

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.numbers import FLOATS
from tests.support.ops import assert_close

SEED = np.array([-7, 2**40])
KEY = np.array([2**63 + 5], np.uint64), np.array([2**64 - 2, 9], np.uint64), 1
SHAPES = [np.zeros(0, "i"), [0, 2], [3, 7]]


@pytest.mark.parametrize("kind", ["RandomUniform", "RandomNormal", "TruncatedNormal"])
def test_stateless_floats(kind, agrees):
    tolerance = 0 if kind == "RandomUniform" else None
    for shape, dtype in itertools.product([*SHAPES, [300], [-1]], FLOATS):
        agrees(f"Stateless{kind}", shape, SEED, dtype=dtype, tolerance=tolerance)
        agrees(f"Stateless{kind}V2", shape, *KEY, dtype=dtype, tolerance=tolerance)
    agrees(f"Stateless{kind}", [2], np.array([-1, 3], "i"))
    agrees(f"Stateless{kind}", [2], [1, 2, 3])
    for algorithm in (0, 2, 3):
        agrees(f"Stateless{kind}V2", [2], *KEY[:2], algorithm)


def test_stateless_integers(agrees):
    for shape, dtype in itertools.product(SHAPES, ("int32", "int64", "uint32", "uint64")):
        agrees("StatelessRandomUniformFullInt", shape, SEED, dtype=dtype)
        agrees("StatelessRandomUniformFullIntV2", shape, *KEY, dtype=dtype)
        for bounds in [(3, 10), (np.iinfo(dtype).min, np.iinfo(dtype).max), (4, 4)]:
            agrees("StatelessRandomUniformIntV2", shape, *KEY, *np.array(bounds, dtype))
            if dtype.startswith("int"):
                agrees("StatelessRandomUniformInt", shape, SEED, *np.array(bounds, dtype))
    agrees("StatelessRandomGetKeyCounter", SEED)
    agrees("StatelessRandomGetKeyCounterAlg", SEED)
    agrees("StatelessRandomGetAlg")


def test_stateless_distributions(agrees):
    for dtype in ("float32", "float64"):
        alpha = np.array([0.05, 0.7, 1, 1.1, 30], dtype)
        agrees("StatelessRandomGammaV2", [60, 5], SEED, alpha)
        agrees("StatelessRandomGammaV3", [60, 5], *KEY, alpha)
        rates = np.array([0, 0.5, 9, 10, 4000], dtype)
        agrees("StatelessRandomPoisson", [60, 5], SEED, rates, dtype="int32")
        counts, chances = np.array([[0], [8], [90]], dtype), np.array([0, 0.1, 0.5, 0.8, 1], dtype)
        agrees("StatelessRandomBinomial", [30, 3, 5], SEED, counts, chances)
        lows, highs = np.array([[-2, 0.5, 3, -np.inf, -0.5], [2, 0.7, np.inf, -2, 0.5]], dtype)
        normal = np.array([0, 1.1], dtype)
        agrees("StatelessParameterizedTruncatedNormal", [5, 5], SEED, *normal, lows, highs)
        agrees("StatelessParameterizedTruncatedNormal", [5], SEED, *normal, highs, lows)
    agrees("StatelessRandomGammaV2", [2, 3], SEED, alpha)


def test_stateless_choices(agrees, numbers):
    logits = np.array([[0, 1, -np.inf, 2], [np.nan, 0, 0, 1], [-np.inf] * 4], "f")
    for count in (0, 9, -1):
        agrees("StatelessMultinomial", logits, count, SEED)
    for x in (numbers(), numbers(1), numbers(40), numbers(5, 2), numbers(3, 0)):
        agrees("StatelessShuffle", x, *KEY)
    for last, rounds in [(70_000, 4), (2**40, 8), (50_000, 6), (3, 4)]:
        agrees("RandomIndexShuffle", np.array([0, 5, 49_999]), [1, -2, 3], last, rounds=rounds)
    agrees("RandomIndexShuffle", np.arange(10), [1, 2, 3], 9)
    agrees("ComputeAccidentalHits", [[1, 2], [9, 5]], [5, 1, 5, 2], num_true=2)
    agrees("RandomIndexShuffle", 3, [[1, 2, 3], [4, 5, 6]], [9000, 2**20])
    for dimensions, count, skip in [(3667, 3, 2**20), (7, 40, 0), (0, 1, 0), (2, 0, 0)]:
        agrees("SobolSample", dimensions, count, skip, dtype="float64", tolerance=0)


SAMPLER = {"true_classes": np.array([[1, 3], [3, 8]]), "num_true": 2, "num_sampled": 6}
SEEDED = [
    ("RandomUniform", {"shape": [5], "dtype": "float32"}),
    ("RandomStandardNormal", {"shape": [5], "dtype": "float64"}),
    ("TruncatedNormal", {"shape": [5], "dtype": "float32"}),
    ("RandomUniformInt", {"shape": [5], "minval": -3, "maxval": 100}),
    ("RandomGamma", {"shape": [4], "alpha": [0.5, 1.0, 3.0]}),
    ("RandomPoissonV2", {"shape": [4], "rate": [2.0, 50.0]}),
    ("RandomShuffle", {"value": np.arange(10)}),
    ("Multinomial", {"logits": [[0.0, 1.0, 0.5]] * 2, "num_samples": 7}),
    (
        "ParameterizedTruncatedNormal",
        {"shape": [3, 4], "means": 1.0, "stdevs": 2.0, "minvals": 0.0, "maxvals": 3.0},
    ),
    ("AllCandidateSampler", SAMPLER | {"unique": True, "num_sampled": 9}),
    *(
        (f"{kind}CandidateSampler", SAMPLER | {"unique": unique, "range_max": 10})
        for kind in ("Uniform", "LogUniform", "LearnedUnigram", "ThreadUnsafeUnigram")
        for unique in (False, True)
    ),
]


@pytest.mark.parametrize(("op_type", "arguments"), SEEDED)
def test_seeded_ops_give_the_same_sequence(op_type, arguments):
    with tf.Graph().as_default() as graph:
        outputs = tf.nest.flatten(getattr(tf.raw_ops, op_type)(**arguments, seed=-3, seed2=5))
    ours = tl.Graph()
    ours.import_graph_def(graph.as_graph_def().SerializeToString())
    names = [output.name for output in outputs]
    with (
        tf.compat.v1.Session(graph=graph) as theirs,
        tl.Session(ours, engine="reference") as session,
    ):
        for _ in range(3):
            for got, want in zip(session.run(names), theirs.run(names)):
                assert_close(got, want)


@pytest.mark.parametrize(
    ("op_type", "arguments"),
    [
        ("StatefulUniform", {"algorithm": 1, "shape": [5]}),
        ("StatefulUniformFullInt", {"algorithm": 1, "shape": [5]}),
        ("StatefulUniformInt", {"algorithm": 1, "shape": [5], "minval": 2, "maxval": 90}),
        ("StatefulStandardNormalV2", {"algorithm": 1, "shape": [5]}),
        ("StatefulTruncatedNormal", {"algorithm": 1, "shape": [5]}),
        ("StatefulRandomBinomial", {"algorithm": 1, "shape": [3], "counts": 9.0, "probs": 0.3}),
        ("RngReadAndSkip", {"alg": 1, "delta": 77}),
    ],
)
def test_generators_in_variables(op_type, arguments):
    state = np.array([-300, 4, 11])
    ours, theirs = tl.Variable(state), tf.Variable(state)
    theirs.assign_add([0, 0, 0])  # TensorFlow's binomial loses its update to a shared buffer.
    want = getattr(tf.raw_ops, op_type)(resource=theirs.handle, **arguments)
    assert_close(getattr(raw, op_type)(ours, **arguments).numpy(), want.numpy())
    assert_close(ours.numpy(), theirs.numpy())


def test_gradients_of_samples():
    def both(op_type, parameters):
        results = []
        for library in (tl, tf):
            tensors = {name: library.constant(np.array(x)) for name, x in parameters.items()}
            with library.GradientTape() as tape:
                tape.watch(list(tensors.values()))
                y = getattr(library.raw_ops, op_type)(shape=[4, 2], seed=SEED, **tensors)
            results.append([g.numpy() for g in tape.gradient(y, list(tensors.values()))])
        return zip(*results)

    bounded = {"means": [0.5, 1], "stddevs": 2.0, "minvals": [-1.0, 2], "maxvals": [3, np.inf]}
    pairs = [*both("StatelessRandomGammaV2", {"alpha": [0.5, 4]})]
    for got, want in [*pairs, *both("StatelessParameterizedTruncatedNormal", bounded)]:
        assert_close(got, want)
