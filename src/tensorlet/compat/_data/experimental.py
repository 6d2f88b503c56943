"""`tf.data.experimental`, where most functions are older forms of a dataset's methods."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from tensorlet import io
from tensorlet.compat._conventions import op_function
from tensorlet.compat._data import structure
from tensorlet.compat._data.dataset import Dataset, apply_op
from tensorlet.core.errors import InvalidValueError

Transformation = Callable[[Dataset], Dataset]


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    return lambda *args, **kwargs: lambda dataset: method(dataset, *args, **kwargs)


bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(Dataset.ragged_batch)
enumerate_dataset = _for_apply(Dataset.enumerate)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
scan = _for_apply(Dataset.scan)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)
copy_to_device = prefetch_to_device = _for_apply(lambda dataset, *args, **kwargs: dataset)

cardinality, get_single_element = Dataset.cardinality, Dataset.get_single_element
Counter, RandomDataset = Dataset.counter, Dataset.random
sample_from_datasets = Dataset.sample_from_datasets


def choose_from_datasets(
    datasets: Any, choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    return lambda dataset: dataset._same("AssertCardinalityDataset", expected_cardinality)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: bool = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    return lambda x: x.map(map_func, num_parallel_calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Callable[..., Any], cycle_length: Any, block_length: Any = 1, *args: Any, **hints: Any
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def get_structure(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.element_spec


def get_next_as_optional(iterator: Any) -> Any:
    return iterator.get_next_as_optional()


def to_variant(dataset: Dataset) -> Any:
    return dataset._variant_tensor


@op_function
def from_list(elements: Iterable[Any], name: str | None = None) -> Dataset:
    encoded = list(map(structure.encode, elements))
    if not encoded:
        raise InvalidValueError("from_list needs at least one element")
    specs = functools.reduce(structure.relaxed, [specs for _, specs in encoded])
    return apply_op("ListDataset", specs, [x for tensors, _ in encoded for x in tensors])


class TFRecordWriter:
    """Writes a dataset of strings as a TFRecord file."""

    def __init__(self, filename: Any, compression_type: str | None = None) -> None:
        self._settings = filename, compression_type

    def write(self, dataset: Dataset) -> None:
        with io.TFRecordWriter(*self._settings) as writer:
            for record in dataset.as_numpy_iterator():
                writer.write(record)
