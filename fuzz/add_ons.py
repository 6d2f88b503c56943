"""Damages the models of tokenizers and the files of decision forests, and tries hard text."""

import random
import shutil
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import tensorlet as tl
from fuzz.guards import guard_pages
from fuzz.mutations import mutate_bytes, mutate_message
from fuzz.running import MAX_MEMORY, TIMEOUT, only_our_errors
from tensorlet import raw_ops as raw
from tensorlet.core.kernel import Kernel
from tests.support.add_ons import load, path_of, recorded_runs
from tests.support.hard_text import hard_texts

_SIGNATURES = (
    *("fast_wordpiece", "fast_words", "fast_detokenize", "fast_normalize", "unigram"),
    *("unigram_detokenize", "whitespace", "normalize", "case_fold", "regex", "phrases"),
    "phrase_detokenize",
)
_recorded_runs = cache(recorded_runs)


@cache
def _calls(signature):
    """The kernels of TensorFlow Text that a recorded run calls, with their inputs."""
    calls, compute = [], Kernel.compute

    def noting(kernel, context, inputs):
        if ".tokenizers." in type(kernel.rules).__module__:
            calls.append((kernel, inputs))
        return compute(kernel, context, inputs)

    with mock.patch.object(Kernel, "compute", noting):
        inputs, _ = _recorded_runs("text")["graph", signature][0]
        load("text", "graph").run(inputs, signature=signature)
    return calls


def _outcome(run):
    """None if it is refused."""
    with only_our_errors():
        return run()
    return None


def _assert_agree(found, expected):
    assert (found is None) == (expected is None), "only one engine refuses"
    for got, want in zip(found or (), expected or (), strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, 1e-4, 1e-5)
        else:
            np.testing.assert_array_equal(got, want)


def _run(graph, fetches, feeds, engine):
    session = tl.Session(graph, engine=engine, threads=1, max_memory=MAX_MEMORY)
    return _outcome(lambda: session.run(fetches, feeds, timeout=10 * TIMEOUT))


def tokenizers(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    kernel, inputs = rng.choice(_calls(rng.choice(_SIGNATURES)))
    name, attrs = kernel.signature.name, kernel.attrs
    graph, feeds, flat = tl.Graph(), {}, []
    for dtype, value in zip(kernel.input_dtypes, inputs):
        if dtype is tl.string and value.ndim:
            flat.append(graph.placeholder(dtype))
            feeds[flat[-1]] = hard_texts(numbers, 12, malformed=rng.random() < 0.1, longest=6)
            continue
        for _ in range(rng.choice((0, 1, 1, 5, 30)) if dtype is tl.uint8 else 0):
            value = np.frombuffer(mutate_bytes(rng, value.tobytes()), np.uint8)
        flat.append(graph.constant(value, dtype))
    op = graph.add_operation(name, kernel.signature.group_inputs(flat, attrs), attrs)
    expected = _run(graph, op.outputs, feeds, "reference")
    if name != "PhraseTokenize":  # It may draw its phrases at random.
        with guard_pages(at_end=rng.random() < 0.7):
            _assert_agree(_run(graph, op.outputs, feeds, "compiled"), expected)


def sentencepiece(seed):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    rng = random.Random(seed)
    graph = load("text", rng.choice(("unigram", "bpe"))).graph
    model = next(op.attrs["model"] for op in graph.operations if op.type == "SentencepieceOp")
    if rng.random() < 0.5:
        model = mutate_bytes(rng, model)
    else:
        model = mutate_message(rng, ModelProto.FromString(model)).SerializeToString()
    texts = hard_texts(np.random.default_rng(seed), malformed=True)
    flags = [rng.random() < 0.3 for _ in range(3)]
    with tl.Graph().as_default() as graph:
        handle = graph.add_operation("SentencepieceOp", [], {"model": model}).outputs[0]
        name = rng.choice(("SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp"))
        inputs = [handle, texts, rng.choice((0, 0, -1, 3)), 0.5, *flags]
        ids, splits, *_ = graph.add_operation(name, inputs).outputs
        op = graph.add_operation("SentencepieceDetokenizeOp", [handle, ids, splits, *flags])
        _run(graph, [raw.StringLength(op.outputs[0])], {}, "reference")


def forests(seed):
    rng = random.Random(seed)
    (name, signature), runs = rng.choice(list(_recorded_runs("forests").items()))
    inputs, _ = rng.choice(runs)

    def run(engine):
        model = tl.load(folder, engine=engine, threads=1, max_memory=MAX_MEMORY)
        return [*model.run(inputs, signature=signature, timeout=10 * TIMEOUT).values()]

    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(path_of("forests", name), Path(scratch, name))
        files = sorted(x for x in (folder / "assets").iterdir() if x.stat().st_size)
        victim = rng.choice(files + [x for x in files if "nodes" in x.name] * 3)
        victim.write_bytes(mutate_bytes(rng, victim.read_bytes()))
        if (expected := _outcome(lambda: run("reference"))) is not None:
            with guard_pages(at_end=rng.random() < 0.7):
                _assert_agree(_outcome(lambda: run("compiled")), expected)
