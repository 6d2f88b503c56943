import itertools

import numpy as np
import pytest

from tests.support.ops import run_op

f32 = np.float32
BOTH = (False, True)


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(f32)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_activations_and_losses(agrees, normal, dtype):
    x = np.array([-np.inf, -30, -1, -1e-3, 0, 0.5, 6, 7, 90, np.inf], dtype)
    for name in ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"):
        agrees(name, x)
        agrees(f"{name}Grad", normal(8).astype(dtype), x[1:-1])
        agrees(f"{name}Grad", x, x[1:])
    for shape in [(), (3,), (0, 3), (2, 0), (2, 3, 4), (3, 5)]:
        logits = np.asarray(normal(*shape), dtype)
        for name in ("Softmax", "LogSoftmax", "L2Loss", "BiasAddGrad"):
            agrees(name, logits)
    agrees("SoftmaxCrossEntropyWithLogits", logits, abs(logits[:1]))
    for labels in ([0, 4, 2], [0, 5, 2], [0, 1]):
        agrees("SparseSoftmaxCrossEntropyWithLogits", logits, np.int64(labels))


def test_batch_norms(agrees, normal):
    layouts = ("NHWC", "NCHW", "NDHWC", "NCDHW")
    for layout, training, factor in itertools.product(layouts, BOTH, (1.0, 0.3)):
        x = normal(*({"C": 3, "N": 2}.get(letter, 4) for letter in layout))
        inputs = [x, normal(3), normal(3), normal(3), abs(normal(3))]
        attrs = {"data_format": layout, "is_training": training, "epsilon": 0.01}
        # In inference, TensorFlow leaves the reserved outputs unset.
        if training:
            agrees("FusedBatchNormV3", *inputs, exponential_avg_factor=factor, **attrs)
        if not training and layout.startswith("NC"):
            continue  # TensorFlow has no such gradient on a CPU.
        statistics = run_op("FusedBatchNormV3", *inputs, **attrs)[3:]
        agrees("FusedBatchNormGradV3", normal(*x.shape), x, inputs[1], *statistics, **attrs)


def test_local_response(agrees, normal):
    x = normal(2, 2, 3, 7)
    for radius, beta in itertools.product((0, 2, 9), (0.5, 0.75, 1.0)):
        attrs = {"depth_radius": radius, "beta": beta, "alpha": 0.3, "bias": 2.0}
        agrees("LRN", x, **attrs)
        agrees("LRNGrad", normal(*x.shape), x, run_op("LRN", x, **attrs), **attrs)


def test_recurrent_cells(agrees, normal):
    x, state = normal(5, 2, 3), [normal(2, 4), normal(2, 4)]
    weights = [normal(7, 16), normal(4), normal(4), normal(4), normal(16)]
    for peephole, clip in itertools.product(BOTH, (-1.0, 0.5)):
        cell = [x[0], *state, *weights]
        agrees("LSTMBlockCell", *cell, use_peephole=peephole, cell_clip=clip)
        activations = run_op("LSTMBlockCell", *cell, use_peephole=peephole)[:6]
        agrees("LSTMBlockCellGrad", *cell, *activations, *state, use_peephole=peephole)
        for version in ("", "V2"):
            block = [np.int64(5), x, *state, *weights]
            agrees(f"BlockLSTM{version}", *block, use_peephole=peephole, cell_clip=clip)
            results = run_op(f"BlockLSTM{version}", *block, use_peephole=peephole)
            seeds = normal(2, 5, 2, 4)
            agrees(f"BlockLSTMGrad{version}", *block, *results, *seeds, use_peephole=peephole)
    gru = [x[0], state[0], normal(7, 8), normal(7, 4), normal(8), normal(4)]
    agrees("GRUBlockCell", *gru)
    agrees("GRUBlockCellGrad", *gru, *run_op("GRUBlockCell", *gru)[:3], state[1])


def test_ctc_loss(agrees, normal):
    logits = normal(6, 2, 4)
    label_sets = [([0, 0, 1], [2]), ([1, 1, 1, 1], [0, 2]), ([0, 1, 2, 0, 1], []), ([1, 3], [3, 1])]
    for rows, collapse, merge, ignore in itertools.product(label_sets, BOTH, BOTH, BOTH):
        indices = np.int64([[r, c] for r, row in enumerate(rows) for c in range(len(row))])
        for lengths in ([6, 4], [3, 0], [7, 1]):
            agrees(
                "CTCLoss",
                *(logits, indices, np.int32(rows[0] + rows[1]), np.int32(lengths)),
                preprocess_collapse_repeated=collapse,
                ctc_merge_repeated=merge,
                ignore_longer_outputs_than_inputs=ignore,
            )


def test_ctc_decoders(agrees, normal):
    for merge, lengths in itertools.product(BOTH, ([20, 9, 14], [0, 1, 2], [21, 1, 1], [1])):
        inputs = (normal(20, 3, 5), np.int32(lengths))
        for blank in (-1, 0, 5):
            agrees("CTCGreedyDecoder", *inputs, merge_repeated=merge, blank_index=blank)
        for width, paths in ((1, 1), (3, 2), (8, 3), (40, 4), (2, 3)):
            attrs = {"beam_width": width, "top_paths": paths, "merge_repeated": merge}
            agrees("CTCBeamSearchDecoder", *inputs, **attrs)
