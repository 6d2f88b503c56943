"""`tf.data.Dataset`. Each method adds a dataset op, and works out the specs of its elements."""

import builtins
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet import random
from tensorlet.compat import _default_graph, _python_calls
from tensorlet.compat._conventions import op_function
from tensorlet.compat._data import iterators, structure
from tensorlet.compat._data.functions import trace, trace_with_state
from tensorlet.compat._data.options import Options
from tensorlet.compat._data.structure import DatasetSpec, known_integer
from tensorlet.core import dispatch, dtypes, nest, registry
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidTypeError,
    InvalidValueError,
)
from tensorlet.core.shapes import TensorShape
from tensorlet.everyday.creation import cast
from tensorlet.lite.errors import also
from tensorlet.models.objects.composites import RaggedTensor, RaggedTensorSpec
from tensorlet.models.objects.sparse import zero_of
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.ops.datasets import base

AUTOTUNE = -1
INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = base.INFINITE, base.UNKNOWN

_INT64 = TensorSpec((), dtypes.int64)

Name = str | None


class DatasetV2:
    """Keras knows a dataset by the name and the module of this base class."""

    __module__ = "tensorflow.python.data.ops.dataset_ops"


def from_variant(variant: Any, element_spec: Any) -> "Dataset":
    dataset = Dataset.__new__(Dataset)
    dataset._variant_tensor, dataset.element_spec = variant, element_spec
    return dataset


@op_function
def apply_op(op_type: str, specs: Any, *inputs: Any, **attrs: Any) -> "Dataset":
    """The dataset that an op makes, whose elements are of `specs`. Datasets may be inputs."""
    declared = registry.signature_of(op_type).attrs
    attrs |= {name: value for name, value in structure.attrs_of(specs).items() if name in declared}
    flat = [x._variant_tensor if isinstance(x, Dataset) else x for x in inputs]
    builder = dispatch.builder_for(flat)  # No tape sees it, since no gradient passes a dataset.
    made = from_variant(builder.add_operation(op_type, flat, attrs).outputs[0], specs)
    made._options = next((x._options for x in inputs if isinstance(x, Dataset)), None)
    return made


def _long(value: Any) -> Any:
    """A count as an int64. TensorFlow takes a float that is a whole number, too."""
    if isinstance(value, dispatch.Symbol):
        return cast(value, dtypes.int64)
    if isinstance(value, float | np.floating) and value == int(value):
        return int(value)
    return value


def _require_dataset(value: Any, what: str) -> None:
    if not isinstance(value, Dataset | DatasetSpec):
        raise InvalidTypeError(f"{what} must be a dataset, not {value!r}")


class Dataset(DatasetV2, structure.HasVariant, iterators.Described):
    """A sequence of elements, each a tensor, or tuples and dicts of tensors."""

    _options: Options | None = None

    def __class_getitem__(cls, parameters: Any) -> type:
        return cls

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec}>"

    # Sources

    @staticmethod
    @op_function
    def from_tensors(tensors: Any, name: Name = None) -> "Dataset":
        flat, specs = structure.encode(tensors)
        return apply_op("TensorDataset", specs, flat)

    @staticmethod
    @op_function
    def from_tensor_slices(tensors: Any, name: Name = None) -> "Dataset":
        flat, specs = structure.encode_rows(tensors)
        if not flat:
            raise InvalidValueError("from_tensor_slices needs at least one tensor")
        if len(lengths := {x.spec.dim(0) for x in flat} - {None}) > 1:
            raise InvalidValueError(f"the first lengths must be equal, not {sorted(lengths)}")
        return apply_op("TensorSliceDataset", specs, flat)

    @staticmethod
    def from_generator(
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
        name: Name = None,
    ) -> "Dataset":
        if not callable(generator):
            raise InvalidTypeError("from_generator takes a function that returns an iterable")
        if (output_signature is None) == (output_types is None):
            raise InvalidTypeError("from_generator needs either output_signature or output_types")
        specs = output_signature
        if specs is None:
            specs = structure.from_types(output_types, output_shapes)
        if not all(hasattr(spec, "dtype") for spec in structure.carried(specs)):
            raise InvalidTypeError(f"output_signature holds specs in tuples and dicts, not {specs}")
        function = _python_calls.generated(generator, specs)
        return apply_op("_GeneratorDataset", specs, function, list(() if args is None else args))

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: Name = None) -> "Dataset":
        if not 1 <= len(args) <= 3:
            raise InvalidValueError(f"range takes from one to three numbers, not {len(args)}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return apply_op("RangeDataset", TensorSpec((), output_type), *map(_long, bounds))

    @staticmethod
    def counter(
        start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None
    ) -> "Dataset":
        end = dtypes.int64.min if (known_integer(step) or 0) < 0 else dtypes.int64.max
        return Dataset.range(start, end, step, output_type=dtype)

    @staticmethod
    @op_function
    def random(
        seed: int | None = None, rerandomize_each_iteration: bool | None = None, name: Name = None
    ) -> "Dataset":
        inputs = *random._seed_pair(seed), raw.DummySeedGenerator()
        renews = bool(rerandomize_each_iteration)
        return apply_op("RandomDatasetV2", _INT64, *inputs, rerandomize_each_iteration=renews)

    @staticmethod
    @op_function
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: int | None = None, name: Name = None
    ) -> "Dataset":
        patterns = convert(as_paths(file_pattern), dtypes.string)
        found = raw.MatchingFiles(patterns)
        count = raw.Size(found, out_type=dtypes.int64)
        raw.Assert(count > 0, ["No files matched pattern:", patterns])
        names = Dataset.from_tensor_slices(found)
        return names if shuffle is False else names.shuffle(raw.Maximum(count, 1), seed)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: Name = None) -> "Dataset":
        if datasets is None:
            datasets = args[0] if len(args) == 1 else args
        parts = structure.leaves(datasets)
        for part in parts:
            _require_dataset(part, "each input of zip")
        specs = structure.pack(datasets, [part.element_spec for part in parts])
        return apply_op("ZipDataset", specs, [part._variant_tensor for part in parts])

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence["Dataset"], choice_dataset: "Dataset", stop_on_empty_dataset: bool = True
    ) -> "Dataset":
        if not datasets:
            raise InvalidValueError("there must be at least one dataset to choose from")
        specs = functools.reduce(structure.relaxed, [x.element_spec for x in datasets])
        inputs = choice_dataset, [x._variant_tensor for x in datasets]
        return apply_op(
            "DirectedInterleaveDataset", specs, *inputs, stop_on_empty_dataset=stop_on_empty_dataset
        )

    @staticmethod
    @op_function
    def sample_from_datasets(
        datasets: Sequence["Dataset"],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> "Dataset":
        if not isinstance(weights, Dataset):
            if weights is not None and len(weights) != len(datasets):
                raise InvalidValueError(f"{len(datasets)} datasets need as many weights")
            if isinstance(weights, list | tuple | np.ndarray):
                kept = [pair for pair in zip(datasets, weights) if pair[1] > 0]
                datasets, weights = map(list, zip(*kept or [(datasets[0].take(0), 1.0)]))
            if len(datasets) == 1:
                return datasets[0]
            weights = np.full(len(datasets), np.e, np.float32) if weights is None else weights
            weights = Dataset.from_tensors(weights).repeat()

        def choose(weights: Any, seed: Any) -> Any:
            weights = weights if weights.dtype.is_floating else cast(weights, dtypes.float32)
            return raw.StatelessMultinomial(raw.Log(weights)[None], 1, seed)[0, 0]

        seeds = Dataset.random(seed, rerandomize_each_iteration).batch(2)
        choices = Dataset.zip(weights, seeds).map(choose)
        return Dataset.choose_from_datasets(datasets, choices, stop_on_empty_dataset)

    # Choosing and ordering

    def _same(self, op_type: str, *inputs: Any, **attrs: Any) -> "Dataset":
        return apply_op(op_type, self.element_spec, self, *inputs, **attrs)

    def take(self, count: Any, name: Name = None) -> "Dataset":
        return self._same("TakeDataset", _long(count))

    def skip(self, count: Any, name: Name = None) -> "Dataset":
        return self._same("SkipDataset", _long(count))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> "Dataset":
        return self._same("ShardDataset", _long(num_shards), _long(index))

    def repeat(self, count: Any = None, name: Name = None) -> "Dataset":
        return self._same("RepeatDataset", -1 if count is None else _long(count))

    def shuffle(
        self,
        buffer_size: Any,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: Name = None,
    ) -> "Dataset":
        renews = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        inputs = _long(buffer_size), *random._seed_pair(seed)
        return self._same("ShuffleDataset", *inputs, reshuffle_each_iteration=renews)

    def cache(self, filename: Any = "", name: Name = None) -> "Dataset":
        return self._same("CacheDataset", as_paths(filename))

    def prefetch(self, buffer_size: Any, name: Name = None) -> "Dataset":
        return self._same(
            "PrefetchDataset", AUTOTUNE if buffer_size is None else _long(buffer_size)
        )

    def unique(self, name: Name = None) -> "Dataset":
        return self._same("UniqueDataset")

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> "Dataset":
        return self._same("IgnoreErrorsDataset", log_warning=log_warning)

    def concatenate(self, dataset: "Dataset", name: Name = None) -> "Dataset":
        _require_dataset(dataset, "the argument of concatenate")
        specs = structure.relaxed(self.element_spec, dataset.element_spec)
        return apply_op("ConcatenateDataset", specs, self, dataset)

    def enumerate(self, start: Any = 0, name: Name = None) -> "Dataset":
        return Dataset.zip(Dataset.counter(start), self)

    # Functions of elements

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: Name = None,
    ) -> "Dataset":
        function, captured, specs = trace(map_func, self.element_spec)
        attrs = {"f": function, "preserve_cardinality": True}
        if num_parallel_calls is None:
            return apply_op("MapDataset", specs, self, captured, **attrs)
        calls = _long(num_parallel_calls)
        return apply_op("ParallelMapDatasetV2", specs, self, captured, calls, **attrs)

    def _where(self, op_type: str, predicate: Callable[..., Any]) -> "Dataset":
        function, captured, found = trace(predicate, self.element_spec)
        if not (isinstance(found, TensorSpec) and TensorSpec((), bool).is_compatible_with(found)):
            raise InvalidValueError(f"the predicate must return a boolean scalar, not {found}")
        return self._same(op_type, captured, predicate=function)

    def filter(self, predicate: Callable[..., Any], name: Name = None) -> "Dataset":
        return self._where("FilterDataset", predicate)

    def take_while(self, predicate: Callable[..., Any], name: Name = None) -> "Dataset":
        return self._where("TakeWhileDataset", predicate)

    def _nested(self, op_type: str, map_func: Callable[..., Any], *inputs: Any) -> "Dataset":
        function, captured, found = trace(map_func, self.element_spec)
        _require_dataset(found, "the result of the function")
        return apply_op(op_type, found.element_spec, self, captured, *inputs, f=function)

    def flat_map(self, map_func: Callable[..., Any], name: Name = None) -> "Dataset":
        return self._nested("FlatMapDataset", map_func)

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> "Dataset":
        cycle = AUTOTUNE if cycle_length is None else _long(cycle_length)
        block = 1 if block_length is None else _long(block_length)
        if num_parallel_calls is None:
            return self._nested("InterleaveDataset", map_func, cycle, block)
        tuning = AUTOTUNE, AUTOTUNE, _long(num_parallel_calls)
        return self._nested("ParallelInterleaveDatasetV4", map_func, cycle, block, *tuning)

    @op_function
    def scan(self, initial_state: Any, scan_func: Callable[..., Any], name: Name = None) -> Any:
        state, specs = structure.encode(initial_state)
        traced, _ = trace_with_state(scan_func, specs, self.element_spec, has_output=True)
        attrs = {"f": traced.function, "preserve_cardinality": True}
        return apply_op("ScanDataset", traced.specs[1], self, state, traced.captured, **attrs)

    # Batches and windows

    def _batched_specs(self, specs: Any, batch_size: Any, drop_remainder: Any) -> Any:
        size = known_integer(batch_size) if known_integer(drop_remainder) else None
        return structure.map_leaves(lambda spec: structure.batched(spec, size), specs)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> "Dataset":
        specs = self._batched_specs(self.element_spec, batch_size, drop_remainder)
        return apply_op("BatchDatasetV2", specs, self, _long(batch_size), drop_remainder)

    @op_function
    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> "Dataset":
        own = structure.leaves(self.element_spec)
        if not all(isinstance(spec, TensorSpec) for spec in own):
            raise InvalidTypeError("only dense tensors can be padded")
        wanted = [spec.shape for spec in own]
        if padded_shapes is not None:
            wanted = structure.leaves_like(self.element_spec, padded_shapes)
        vectors = list(map(_padded_shape, wanted, own))
        values = [padding_values] * len(own)
        if isinstance(padding_values, tuple | dict):
            values = structure.leaves_like(self.element_spec, padding_values)
        paddings = [
            convert(zero_of(spec.dtype) if value is None else value, spec.dtype)
            for value, spec in zip(values, own)
        ]
        padded = [
            TensorSpec([None if dim == -1 else dim for dim in vector.spec.items()], spec.dtype)
            for vector, spec in zip(vectors, own)
        ]
        specs = structure.pack(self.element_spec, padded)
        specs = self._batched_specs(specs, batch_size, drop_remainder)
        inputs = _long(batch_size), vectors, paddings, drop_remainder
        return apply_op("PaddedBatchDatasetV2", specs, self, *inputs)

    def ragged_batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        row_splits_dtype: Any = dtypes.int64,
        name: Name = None,
    ) -> "Dataset":
        def loosened(spec: Any) -> Any:
            if (
                not isinstance(spec, TensorSpec)
                or spec.shape.rank is None
                or None not in spec.shape
            ):
                return spec
            last_open = max(axis for axis, dim in builtins.enumerate(spec.shape) if dim is None)
            return RaggedTensorSpec(spec.shape, spec.dtype, last_open)

        specs = structure.map_leaves(loosened, self.element_spec)

        def encode(leaf: Any, old: Any, new: Any) -> Any:
            if new is old:
                return leaf
            rows = (
                RaggedTensor.from_tensor(leaf, ragged_rank=new.ragged_rank)
                if new.ragged_rank
                else leaf
            )
            return structure.ragged_variant(rows, is_batched=False)

        return self._recoded(encode, specs).batch(batch_size, drop_remainder)

    def _recoded(self, encode: Callable[[Any, Any, Any], Any], specs: Any) -> "Dataset":
        """Maps each leaf by `encode(leaf, its spec, its new spec)`, and declares those specs."""

        def function(*element: Any) -> Any:
            pairs = structure.leaves(self.element_spec), structure.leaves(specs)
            return tuple(map(encode, structure.leaves(element), *pairs))

        recoded = self.map(function)
        recoded.element_spec = specs
        return recoded

    def unbatch(self, name: Name = None) -> "Dataset":
        specs, source = structure.map_leaves(structure.unbatched, self.element_spec), self
        if not all(isinstance(spec, TensorSpec) for spec in structure.carried(self.element_spec)):
            source = self.map(lambda *element: structure.encode_rows(element)[0])
        return apply_op("UnbatchDataset", specs, source)

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> "Dataset":
        if np.ndim(batch_size):
            raise InvalidValueError("rebatch takes one batch size here, not a list of them")
        return self.unbatch().batch(batch_size, drop_remainder)

    def window(
        self,
        size: Any,
        shift: Any = None,
        stride: Any = 1,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> "Dataset":
        specs = structure.map_leaves(DatasetSpec, self.element_spec)
        lengths = map(_long, (size, size if shift is None else shift, stride))
        return apply_op("WindowDataset", specs, self, *lengths, drop_remainder)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[..., Any],
        window_size: Any = None,
        window_size_func: Callable[..., Any] | None = None,
        name: Name = None,
    ) -> "Dataset":
        if (window_size is None) == (window_size_func is None):
            raise InvalidValueError("give either window_size or window_size_func")
        key = trace(key_func, self.element_spec, _INT64)
        reduce = trace(reduce_func, (_INT64, DatasetSpec(self.element_spec)))
        size = trace(window_size_func or (lambda _: _long(window_size)), _INT64, _INT64)
        _require_dataset(reduce.specs, "the result of reduce_func")
        return apply_op(
            "GroupByWindowDataset",
            reduce.specs.element_spec,
            *(self, key.captured, reduce.captured, size.captured),
            key_func=key.function,
            reduce_func=reduce.function,
            window_size_func=size.function,
        )

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: Name = None,
    ) -> "Dataset":
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise InvalidValueError("there must be one more batch size than there are boundaries")
        bounds, sizes = (
            np.array(bucket_boundaries, np.int64),
            np.array(bucket_batch_sizes, np.int64),
        )

        def bucket_of(*element: Any) -> Any:
            length = _long(convert(element_length_func(*element)))
            return raw.Sum(cast(raw.LessEqual(bounds, length), dtypes.int64), 0)

        def size_of(bucket: Any) -> Any:
            return raw.GatherV2(sizes, bucket, 0)

        def batches(bucket: Any, group: Dataset) -> Dataset:
            if no_padding:
                return group.batch(size_of(bucket), drop_remainder)
            wanted = group.output_shapes if padded_shapes is None else padded_shapes
            if pad_to_bucket_boundary:
                length = raw.GatherV2(bounds, bucket, 0) - 1
                given = map(TensorShape, structure.leaves_like(group.element_spec, wanted))
                filled = ([length if dim is None else dim for dim in shape] for shape in given)
                wanted = structure.pack(group.element_spec, filled)
            return group.padded_batch(size_of(bucket), wanted, padding_values, drop_remainder)

        return self.group_by_window(bucket_of, batches, window_size_func=size_of)

    # Reading

    def __iter__(self) -> iterators.OwnedIterator:
        graph = _default_graph.get_default_graph()
        if not (_default_graph.executing_eagerly() or graph.is_body):
            message = "in a graph, read a dataset with tf.data.make_one_shot_iterator"
            raise also(RuntimeError, FailedPreconditionError(message))
        return iterators.OwnedIterator.over(self)

    def as_numpy_iterator(self) -> iterators.NumpyIterator:
        if not _default_graph.executing_eagerly():
            message = "as_numpy_iterator needs values, so it cannot be used in a graph"
            raise also(RuntimeError, FailedPreconditionError(message))
        return iterators.NumpyIterator.over(self)

    make_one_shot_iterator = iterators.make_one_shot_iterator
    make_initializable_iterator = iterators.make_initializable_iterator

    @op_function
    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any], name: Name = None) -> Any:
        state, specs = structure.encode(initial_state)
        traced, specs = trace_with_state(reduce_func, specs, self.element_spec, has_output=False)
        inputs = self._variant_tensor, state, traced.captured
        flat = raw.ReduceDataset(*inputs, f=traced.function, **structure.attrs_of(specs))
        return structure.decode(specs, flat)

    @op_function
    def get_single_element(self, name: Name = None) -> Any:
        attrs = structure.attrs_of(self.element_spec)
        flat = raw.DatasetToSingleElement(self._variant_tensor, **attrs)
        return structure.decode(self.element_spec, flat)

    @op_function
    def cardinality(self) -> Any:
        """The number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY. It reads none."""
        return raw.DatasetCardinality(self._variant_tensor)

    def __len__(self) -> int:
        count = int(self.cardinality()) if _default_graph.executing_eagerly() else None
        if count is None or count < 0:
            reason = "infinite" if count == INFINITE_CARDINALITY else "unknown"
            raise InvalidTypeError(f"the length of the dataset is {reason}")
        return count

    def __bool__(self) -> bool:
        return True

    def apply(self, transformation_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        result = transformation_func(self)
        _require_dataset(result, "the result of the transformation")
        return result

    def options(self) -> Options:
        return Options().merge(self._options or Options())

    def with_options(self, options: Options, name: Name = None) -> "Dataset":
        result = from_variant(self._variant_tensor, self.element_spec)
        result._options = self.options().merge(options)
        return result


def as_paths(paths: Any) -> Any:
    """With each path object as a string."""
    return nest.map_leaves(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, paths)


def _padded_shape(wanted: Any, spec: TensorSpec) -> Any:
    """As a vector, with -1 for a length that is the batch's longest."""
    if isinstance(wanted, TensorShape) and wanted.rank is None:
        raise InvalidValueError("elements of unknown rank need padded_shapes")
    if isinstance(wanted, int):
        wanted = [wanted]
    if not isinstance(wanted, dispatch.Symbol):
        wanted = [-1 if dim is None else _long(dim) for dim in wanted]
    vector = _long(convert(wanted, dtypes.int64))
    if vector.rank != 1 or spec.shape.rank not in (None, vector.shape[0]):
        raise InvalidValueError(f"the padded shape {wanted} does not fit elements of {spec.shape}")
    return vector
