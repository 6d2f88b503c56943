"""`tf.distribute`, as on a machine without accelerators: every strategy has one replica."""

import enum
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorlet as tl
from tensorlet.core import nest
from tensorlet.models.objects.tensors import as_tensorflow


class ReduceOp(enum.StrEnum):
    SUM = "SUM"
    MEAN = "MEAN"


class Strategy:
    num_replicas_in_sync = 1

    def __init__(self, *devices: Any, **placement: Any) -> None:
        pass

    def scope(self) -> AbstractContextManager["Strategy"]:
        return nullcontext(self)

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        from tensorlet.compat._autograph.conversion import converted

        return converted(fn)(*args, **kwargs or {})

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None) -> Any:
        is_sum = ReduceOp(reduce_op.upper()) is ReduceOp.SUM
        reduce = tl.reduce_sum if is_sum else tl.reduce_mean
        if axis is None:
            return value
        return as_tensorflow(nest.map_leaves(lambda x: reduce(x, axis), value))

    def gather(self, value: Any, axis: int) -> Any:
        return value

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        return dataset

    def experimental_local_results(self, value: Any) -> tuple[Any]:
        return (value,)


get_strategy = Strategy


def has_strategy() -> bool:
    return False


in_cross_replica_context = has_strategy
