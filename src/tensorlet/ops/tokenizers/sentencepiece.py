"""SentencePiece's ops, run by the library of that name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.extras import require_extra
from tensorlet.core.limits import require_memory
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import Op, private_op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.sentencepiece import read_pieces
from tensorlet.ops.ragged.partitions import row_count, splits_of
from tensorlet.ops.state.handles import NamedResource, resolve
from tensorlet.ops.text.arrays import flat, map_strings, strings
from tensorlet.ops.tokenizers.rows import (
    ANY_LENGTH,
    SPLITS_TYPE,
    as_columns,
    metered,
    require_ids,
    rows_of,
    splits_shape,
)

TOKEN_TYPE = "out_type: {int32, string} = 'int32'"
_FLAGS = ["add_bos: bool", "add_eos: bool", "reverse: bool"]
TOKENIZING_INPUTS = ["input: string", "nbest_size: int32", "alpha: float32", *_FLAGS]
_HANDLE = "sp_handle: resource"
_MOST_BEST = 1024


@contextmanager
def _library_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, ValueError, IndexError, SyntaxError) as error:
        if isinstance(error, InvalidArgumentError):
            raise
        raise InvalidArgumentError(f"SentencePiece: {error}") from None


class SentencePieceModel:
    """It is opened on first use, and never changes."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def snapshot(self) -> None:
        return None

    def restore(self, snapshot: None) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return SentencePieceModel, (self._data,)

    @cached_property
    def pieces(self) -> Array:
        require_extra("text", "sentencepiece")
        return strings(read_pieces(self._data))

    @cached_property
    def processor(self) -> Any:
        self.pieces  # noqa: B018  The library gets only a model that has passed its checks.
        import sentencepiece

        with _library_errors():
            return sentencepiece.SentencePieceProcessor(model_proto=self._data, num_threads=1)

    @cached_property
    def ids(self) -> dict[bytes, int]:
        return {piece: number for number, piece in enumerate(self.pieces.tolist())}

    def ends(self, adds_start: bool, adds_end: bool) -> tuple[list[int], list[int]]:
        """The ids that go before and after each text."""
        first, last = [self.processor.bos_id()] * adds_start, [self.processor.eos_id()] * adds_end
        if min(first + last, default=0) < 0:
            raise InvalidArgumentError("the model has no piece for the start or the end of a text")
        return first, last


@private_op(
    "SentencepieceOp",
    outputs=["handle: resource"],
    attrs=[
        *("model: string = ''", "container: string = ''", "shared_name: string = ''"),
        "use_node_name_sharing: bool = False",
    ],
    is_stateful=True,
)
class SentencePieceHandle(NamedResource):
    model: bytes
    ignored = ("use_node_name_sharing",)

    def infer(self) -> Shape:
        return ()

    def run(self, context: KernelContext) -> Array:
        return box(self.find(context, SentencePieceModel, lambda: SentencePieceModel(self.model)))


def _each(option: Array, count: int) -> Any:
    if option.ndim and option.shape != (count,):
        raise InvalidArgumentError(f"nbest_size and alpha must be scalars, or have {count} items")
    return option.tolist() if option.ndim else repeat(option.item())


def _parsed(kind: str, data: bytes) -> Any:
    from sentencepiece import sentencepiece_pb2

    return getattr(sentencepiece_pb2, kind).FromString(data)


_TOKENIZING: dict[str, Any] = {
    "inputs": [_HANDLE, *TOKENIZING_INPUTS],
    "attrs": [TOKEN_TYPE, SPLITS_TYPE, "return_nbest: bool = False"],
    "is_stateful": True,
}
_TOKENS = ["output_values: out_type", "output_splits: Tsplits"]


@private_op("SentencepieceTokenizeOp", outputs=_TOKENS, **_TOKENIZING)
@private_op(
    "SentencepieceTokenizeWithOffsetsOp",
    outputs=[*_TOKENS, "output_offset_starts: int64", "output_offset_limits: int64"],
    **_TOKENIZING,
)
class SentencePieceTokenize(Op):
    out_type: DType
    return_nbest: bool

    @property
    def offset_count(self) -> int:
        return 2 if "Offsets" in self.op_type else 0

    def infer(self, handle: Spec, texts: Spec, best: Spec, alpha: Spec, *flags: Spec) -> Any:
        for flag in flags:
            flag.item("each of add_bos, add_eos and reverse")
        if self.return_nbest:
            best.require_rank(0, "nbest_size")
        splits = ANY_LENGTH if self.return_nbest else splits_shape(texts)
        return [ANY_LENGTH, splits, *[ANY_LENGTH] * self.offset_count]

    def run(self, handle: Array, texts: Array, best: Array, alpha: Array, *flags: Array) -> Any:
        model, gives_ids = resolve(handle, SentencePieceModel), self.out_type is dtypes.int32
        first, last = model.ends(flags[0].item(), flags[1].item())
        step = -1 if flags[2].item() else 1
        is_plain = not best.ndim and best.item() in (0, 1) and not self.return_nbest
        with _library_errors():
            if is_plain and gives_ids and not self.offset_count:
                # One at a time: for a list, the library starts a thread.
                rows = list(map(model.processor.encode, metered(flat(texts))))
                if first or last or step < 0:
                    rows = [(first + row + last)[::step] for row in rows]
                splits = splits_of([*map(len, rows)])
                return [np.fromiter(chain.from_iterable(rows), np.int32, splits[-1]), splits]
            options = _each(best, texts.size), _each(alpha, texts.size)
            records = (
                [
                    *((model.pieces[x], x, 0, 0) for x in first),
                    *((x.piece.encode(), x.id, x.begin, x.end) for x in found.pieces),
                    *((model.pieces[x], x, 0, 0) for x in last),
                ][::step]
                for text, *chosen in zip(flat(texts), *options)
                for found in self._encodings(model.processor, text, *chosen)
            )
            splits, pieces, ids, *offsets = as_columns(records, object, *[np.int64] * 3)
        return [ids if gives_ids else pieces, splits, *offsets[: self.offset_count]]

    def _encodings(self, processor: Any, text: bytes, best: int, alpha: float) -> Sequence[Any]:
        how: dict[str, Any] = {"out_type": "serialized_proto"}
        if self.return_nbest:
            if best < 1:
                raise InvalidArgumentError(f"nbest_size must be positive, but is {best}")
            found = processor.nbest_encode(text, nbest_size=min(best, _MOST_BEST), **how)
            return _parsed("NBestSentencePieceText", found).nbests
        if best not in (0, 1):
            how |= {"enable_sampling": True, "nbest_size": best, "alpha": alpha}
        return [_parsed("SentencePieceText", processor.encode(text, **how))]


@private_op(
    "SentencepieceDetokenizeOp",
    inputs=[_HANDLE, "input_values: T", "input_splits: Tsplits", *_FLAGS],
    outputs=["output: string"],
    attrs=["T: {int32, string} = 'int32'", SPLITS_TYPE],
    is_stateful=True,
)
class SentencePieceDetokenize(Op):
    def infer(self, handle: Spec, tokens: Spec, splits: Spec, *flags: Spec) -> Shape:
        tokens.require_rank(1, "the tokens")
        for flag in flags:
            flag.item("each of add_bos, add_eos and reverse")
        return (row_count(splits),)

    def run(self, handle: Array, tokens: Array, splits: Array, *flags: Array) -> Array:
        model, step = resolve(handle, SentencePieceModel), -1 if flags[2].item() else 1
        model.ends(flags[0].item(), flags[1].item())  # They are decoded to nothing.
        if not tokens.dtype.hasobject:
            require_ids(tokens, len(model.pieces))
            require_memory(sum(map(len, model.pieces[tokens])), "the text of its result")
        decode = model.processor.decode
        with _library_errors():
            found = [
                decode(x[::step], out_type=bytes) if x else b"" for x in rows_of(tokens, splits)
            ]
        return strings(found)


@private_op(
    "SentencepieceVocabSizeOp", inputs=[_HANDLE], outputs=["vocab_size: int32"], is_stateful=True
)
class SentencePieceVocabSize(Op):
    def infer(self, handle: Spec) -> Shape:
        return ()

    def run(self, handle: Array) -> int:
        return len(resolve(handle, SentencePieceModel).pieces)


class _Mapping(Op):
    def infer(self, handle: Spec, x: Spec) -> Shape:
        return x.shape


@private_op(
    "SentencepieceIdToStringOp",
    inputs=[_HANDLE, "input: int32"],
    outputs=["values: string"],
    is_stateful=True,
)
class SentencePieceIdToString(_Mapping):
    def run(self, handle: Array, ids: Array) -> Array:
        pieces = resolve(handle, SentencePieceModel).pieces
        require_ids(ids, len(pieces))
        return pieces[ids.ravel()].reshape(ids.shape)


@private_op(
    "SentencepieceStringToIdOp",
    inputs=[_HANDLE, "input: string"],
    outputs=["values: int32"],
    is_stateful=True,
)
class SentencePieceStringToId(_Mapping):
    def run(self, handle: Array, pieces: Array) -> Array:
        model = resolve(handle, SentencePieceModel)
        ids, unknown = model.ids, model.processor.unk_id()
        return map_strings(lambda piece: ids.get(piece, unknown), pieces, np.int32)
