import math

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tensorlet.ops.math.random.philox import Philox
from tests.support.ops import assert_close, run_op

N = 4000
SEED = [1, 2]
KEY = np.array([5], np.uint64), np.array([6, 7], np.uint64), 1
SEEDS = {"seed": 1, "seed2": 2}
SINGLE = {"dtype": "float32"}
UNIFORM, NORMAL, TRUNCATED, DIE = (0.5, 12**-0.5), (0, 1), (0, 0.8796), (3.5, 1.708)
FULL = (2**31, 2**32 * 12**-0.5)
HALF_NORMAL = (1 + 2 * math.sqrt(2 / math.pi), 2 * math.sqrt(1 - 2 / math.pi))
HALF_NORMAL_PARAMETERS = [1.0, 2.0, 1.0, math.inf]


def assert_moments(samples, mean, deviation):
    assert samples.size == N
    assert samples.mean() == pytest.approx(mean, abs=5 * deviation / math.sqrt(N))
    assert samples.std() == pytest.approx(deviation, rel=0.1)


def test_philox_gives_its_authors_test_vectors():
    assert Philox(0, 0).words(4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    last = Philox(2**64 - 1, 2**128 - 1)
    assert last.words(4).tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    assert last.words(8)[4:].tolist() == Philox(2**64 - 1, 0).words(4).tolist()


def test_stateless_ops_give_tensorflows_values():
    normal = [[0.5441101, 0.20738031, 0.07356433], [0.04643455, -1.3015898, -0.95385665]]
    assert_close(run_op("StatelessRandomNormal", [2, 3], SEED), normal)
    key, counter, algorithm = run_op("StatelessRandomGetKeyCounterAlg", SEED)
    assert_close(run_op("StatelessRandomNormalV2", [2, 3], key, counter, algorithm), normal)
    assert_close(run_op("StatelessRandomGetKeyCounter", SEED)[1], counter)
    assert run_op("StatelessRandomGetAlg") == algorithm


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "moments"),
    [
        ("RandomUniform", [], SEEDS | SINGLE, UNIFORM),
        ("RandomStandardNormal", [], SEEDS | SINGLE, NORMAL),
        ("TruncatedNormal", [], SEEDS | SINGLE, TRUNCATED),
        ("RandomUniformInt", [1, 7], SEEDS, DIE),
        ("RandomGamma", [0.5], SEEDS, (0.5, 0.5**0.5)),
        ("RandomPoisson", [4.0], SEEDS, (4, 2)),
        ("RandomPoissonV2", [100.0], SEEDS, (100, 10)),
        ("ParameterizedTruncatedNormal", HALF_NORMAL_PARAMETERS, SEEDS, HALF_NORMAL),
        ("StatelessRandomUniform", [SEED], {"dtype": "float64"}, UNIFORM),
        ("StatelessRandomUniformV2", KEY, {}, UNIFORM),
        ("StatelessTruncatedNormal", [SEED], {"dtype": "float64"}, TRUNCATED),
        ("StatelessTruncatedNormalV2", KEY, {}, TRUNCATED),
        ("StatelessRandomUniformInt", [SEED, 1, 7], {}, DIE),
        ("StatelessRandomUniformIntV2", [*KEY, 1, 7], {}, DIE),
        ("StatelessRandomUniformFullInt", [SEED], {"dtype": "uint32"}, FULL),
        ("StatelessRandomUniformFullIntV2", KEY, {"dtype": "uint32"}, FULL),
        ("StatelessRandomGammaV2", [SEED, 1.0], {}, (1, 1)),
        ("StatelessRandomGammaV3", [*KEY, 9.0], {}, (9, 3)),
        ("StatelessRandomPoisson", [SEED, 16.0], SINGLE, (16, 4)),
        ("StatelessRandomBinomial", [SEED, 100.0, 0.8], {}, (80, 4)),
        ("StatelessRandomBinomial", [SEED, 4.0, 0.5], {}, (2, 1)),
        ("StatelessParameterizedTruncatedNormal", [SEED, *HALF_NORMAL_PARAMETERS], {}, HALF_NORMAL),
        ("StatelessParameterizedTruncatedNormal", [SEED, 0.0, 99.0, 0.0, 1.0], {}, UNIFORM),
        (
            "StatelessParameterizedTruncatedNormal",
            [SEED, 0.0, 1.0, -99.0, -10.0],
            {},
            (-10.098, 0.097),
        ),
    ],
)
def test_distribution(op_type, inputs, attrs, moments):
    assert_moments(run_op(op_type, [N], *inputs, **attrs), *moments)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "moments"),
    [
        ("StatefulUniform", [], {}, UNIFORM),
        ("StatefulUniformInt", [1, 7], {}, DIE),
        ("StatefulUniformFullInt", [], {"dtype": "uint32"}, FULL),
        ("StatefulStandardNormalV2", [], {}, NORMAL),
        ("StatefulTruncatedNormal", [], {}, TRUNCATED),
        ("StatefulRandomBinomial", [4.0, 0.5], {}, (2, 1)),
    ],
)
def test_generator_in_a_variable(op_type, inputs, attrs, moments):
    state = tl.Variable(np.array([0, 0, 9]))
    first, second = (getattr(raw, op_type)(state, 1, [N], *inputs, **attrs) for _ in range(2))
    assert_moments(first.numpy(), *moments)
    assert not np.array_equal(first.numpy(), second.numpy())


def test_skipping_carries_into_the_high_half_of_the_counter():
    state = tl.Variable(np.array([-256, 0, 9]))
    assert raw.RngReadAndSkip(state, 1, 2).numpy().tolist() == [-256, 0, 9]
    raw.RngSkip(state, 1, 1)
    assert state.numpy().tolist() == [512, 1, 9]
    assert_moments(
        raw.StatefulStandardNormal(tl.Variable(np.array([1, 0, 0, 9])), [N]).numpy(), 0, 1
    )


def test_seeds_repeat_the_sequence_in_each_session():
    graph = tl.Graph()
    shape = graph.constant([4])
    outputs = [raw.RandomUniform(shape, **SINGLE, **seeds) for seeds in (SEEDS, {})]
    runs = []
    for _ in range(2):
        with tl.Session(graph, engine="reference") as session:
            runs += [[y.tolist() for y in session.run(outputs)] for _ in range(2)]
    seeded, unseeded = zip(*runs)
    assert seeded[:2] == seeded[2:]
    assert seeded[0] != seeded[1]
    assert len(set(map(tuple, unseeded))) == 4
    assert len(set(run_op("NonDeterministicInts", [50]).tolist())) == 50


def test_multinomial():
    logits = [[0, -math.inf, math.log(3)]]
    assert_moments(run_op("Multinomial", logits, N, **SEEDS), 1.5, 0.75**0.5)
    assert set(run_op("StatelessMultinomial", logits, N, SEED).flat) == {0, 2}


@pytest.mark.parametrize("size", [100, 70_000])
def test_shuffles_are_permutations(size):
    x = np.arange(size)
    for shuffled in (
        run_op("RandomShuffle", x, **SEEDS),
        run_op("StatelessShuffle", x, *KEY),
        tl.raw_ops.RandomIndexShuffle(x, [1, 2, 3], x[-1]).numpy(),
    ):
        assert (shuffled != x).mean() > 0.9
        assert_close(np.sort(shuffled), x)


def test_random_crop_is_a_window():
    image = np.arange(30, dtype="i").reshape(5, 6, 1)
    window = run_op("RandomCrop", image, [2, 3], **SEEDS)
    assert_close(window - window[0, 0], image[:2, :3])


@pytest.mark.parametrize(
    ("kind", "attrs", "chances"),
    [
        ("Uniform", {}, [1 / 3] * 3),
        ("LogUniform", {}, np.log([2, 3 / 2, 4 / 3]) / math.log(4)),
        ("LearnedUnigram", {}, [1 / 3] * 3),
        ("ThreadUnsafeUnigram", {}, [1 / 3] * 3),
        (
            "FixedUnigram",
            {"unigrams": [1, 9], "num_reserved_ids": 1, "distortion": 0.5},
            [0, 0.25, 0.75],
        ),
    ],
)
def test_candidate_sampler(kind, attrs, chances):
    op_type, attrs = f"{kind}CandidateSampler", attrs | SEEDS | {"num_true": 3, "range_max": 3}
    sampled, expected, _ = run_op(op_type, [[0, 1, 2]], num_sampled=N, unique=False, **attrs)
    assert_close(expected[0] / N, chances)
    np.testing.assert_allclose(np.bincount(sampled) / N, chances, atol=0.03)
    assert len(set(run_op(op_type, [[0, 1, 2]], num_sampled=2, unique=True, **attrs)[0])) == 2


def test_candidate_counts_come_from_a_file(tmp_path):
    path = tmp_path / "words.csv"
    path.write_bytes(b"a,1\r\nb,c,3\n")
    attrs = {"num_true": 1, "num_sampled": 2, "unique": False}
    results = run_op(
        "FixedUnigramCandidateSampler", [[1]], **attrs, range_max=2, vocab_file=str(path)
    )
    assert_close(results[1], [[1.5]])
    assert run_op("AllCandidateSampler", [[1]], **attrs)[0].tolist() == [0, 1]


def test_accidental_hits():
    rows, places, weights = run_op("ComputeAccidentalHits", [[1, 2], [9, 5]], [5, 1, 5], num_true=2)
    assert (rows.tolist(), places.tolist()) == ([0, 1], [1, 2])
    assert (weights == np.finfo("f").min).all()


def test_stochastic_cast():
    rounded = run_op("StochasticCastToInt", np.full(N, -1.25), *KEY, Tout="int8")
    assert_moments(rounded, -1.25, math.sqrt(3) / 4)
    edges = run_op("StochasticCastToInt", [math.nan, 300, -math.inf, 7], *KEY, Tout="int8")
    assert edges.tolist() == [0, 127, -128, 7]


def test_sobol_points():
    points = [[0.75, 0.25, 0.25], [0.25, 0.75, 0.75], [0.375, 0.375, 0.625]]
    assert_close(run_op("SobolSample", 3, 3, 1), points)


def test_gradients_of_samples():
    def slopes(sample, *values):
        parameters = [tl.constant(value, "float64") for value in values]
        with tl.GradientTape() as tape:
            tape.watch(parameters)
            mean = raw.Mean(sample(*parameters), 0)
        return [float(gradient) for gradient in tape.gradient(mean, parameters)]

    for gamma in (
        lambda alpha: raw.RandomGamma([N], alpha, **SEEDS),
        lambda alpha: raw.StatelessRandomGammaV2([N], SEED, alpha),
        lambda alpha: raw.StatelessRandomGammaV3([N], *KEY, alpha),
    ):
        assert slopes(gamma, 3) == pytest.approx([1], abs=0.03)

    def bounded(*parameters):
        return raw.StatelessParameterizedTruncatedNormal([N], SEED, *parameters)

    expected = [1, math.sqrt(2 / math.pi), 2 / math.pi, 0]
    assert slopes(bounded, *HALF_NORMAL_PARAMETERS) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("StatelessRandomUniform", [[2], [1]], "seed"),
        ("StatelessRandomUniformInt", [[2], SEED, 3, 3], "less than"),
        ("StatelessRandomUniformV2", [[2], *KEY[:2], 7], "algorithm"),
        ("StatelessRandomGammaV2", [[2], SEED, [1.0] * 3], "must end in"),
        ("RandomIndexShuffle", [5, [1, 2, 3], 4], "between 0 and"),
    ],
)
def test_error(op_type, inputs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        run_op(op_type, *inputs)
