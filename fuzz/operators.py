"""A model of one op, with arbitrary attrs and inputs, must run or be refused with our errors.

An op that refuses every draw has not been tested, so that is a fault too.
"""

import random
from functools import cache, partial
from itertools import islice, product

import numpy as np

import tensorlet as tl
from fuzz import recorded
from fuzz.mutations import FLOATS, INTEGERS, TEXTS, WIDE_INTEGERS, mutate_bytes
from fuzz.running import only_our_errors, run_node
from tensorlet.core import registry
from tensorlet.core.attrs import REQUIRED

TAME_DRAWS = 40
MOST_TAME_DRAWS = 1000
"""For an op without a recorded call."""
WILD_DRAWS = 9

_USUAL_DTYPES = (tl.float32, tl.float32, tl.int32, tl.int64, tl.string, tl.bool, tl.uint8)
_NEVER_RUN_ALONE = {
    *("Abort", "Placeholder", "PlaceholderV2"),  # These fail by design.
    # The fuzzers of whole graphs have the parts of branches and loops.
    *(ref + name for ref in ("", "Ref") for name in ("Enter", "Exit", "NextIteration", "Switch")),
    # These need files, which are denied here.
    *("GenerateVocabRemapping", "InitializeTableFromTextFile", "InitializeTableFromTextFileV2"),
    *("MatchingFiles", "MergeV2Checkpoints", "ReadFile", "WriteFile"),
    *("Restore", "RestoreSlice", "RestoreV2", "Save", "SaveSlices", "SaveV2"),
}
_OF_NUMBERS = {"output_types": [tl.int64], "output_shapes": [[]]}


@cache
def _signatures():
    signatures = map(registry.signature_of, sorted(set(tl.supported_ops()) - _NEVER_RUN_ALONE))
    return [s for s in signatures if not s.function_attrs and not s.name.startswith("Print")]


class _Draw(random.Random):
    def __init__(self, seed, wild_seed=0, wildness=0.0):
        super().__init__(seed)
        self.graph = tl.Graph()
        self.feeds = {}
        self.wild, self.wildness = random.Random(f"{seed} {wild_seed}"), wildness
        self.usual_shape = [self.choice((0, 1, 2, 2, 3, 4)) for _ in range(self.randrange(5))]

    def integer(self, extremes=WIDE_INTEGERS):
        return self.or_extreme(self.choice((0, 0, 1, 1, 1, 2, 2, 3)), extremes)

    def real(self):
        return self.or_extreme(self.uniform(0, 2), FLOATS)

    def or_extreme(self, value, extremes):
        return self.wild.choice(extremes) if self.wild.random() < self.wildness else value

    def attr(self, definition):
        if definition.is_list:
            count = max(self.choice((0, 1, 1, 2, 4, 4, 5)), definition.minimum or 0)
            return [self.item(definition) for _ in range(count)]
        return self.item(definition)

    def item(self, definition):
        if definition.allowed:
            usual = [dtype for dtype in _USUAL_DTYPES if dtype in definition.allowed]
            return self.choice(usual if usual and self.random() < 0.6 else definition.allowed)
        return {
            "int": self.integer,
            "float": self.real,
            "bool": lambda: self.random() < 0.5,
            "string": lambda: self.choice(TEXTS),
            "type": lambda: self.choice(_USUAL_DTYPES),
            "shape": lambda: [abs(self.integer(INTEGERS)) for _ in range(self.randrange(3))],
            "tensor": lambda: self.array(tl.float32),
        }[definition.kind]()

    def array(self, dtype):
        usual = self.usual_shape
        shapes = [[], [], usual, usual, usual[:1], usual[-1:], [len(usual)], [2], [len(usual), 2]]
        shape = self.choice(shapes if dtype.is_integer else [*shapes[:6], usual, usual])
        count = int(np.prod(shape))
        if dtype is tl.string:
            items = [self.choice(TEXTS).encode() for _ in range(count)]
        elif dtype.is_floating or dtype.kind == "complex":
            items = [self.real() for _ in range(count)]
        else:
            extremes = WIDE_INTEGERS if dtype.size == 8 else INTEGERS
            items = [self.integer(extremes) for _ in range(count)]
        with np.errstate(all="ignore"):
            array = np.array(items, object if dtype is tl.string else None)
            return array.astype(dtype.dtype).reshape(shape)

    def argument(self, signature, arg, dtype):
        raw = tl.raw_ops
        if arg.name == "string_handle" and self.wild.random() >= self.wildness:
            return raw.IteratorToStringHandle(
                self.argument(signature, signature.outputs[0], tl.resource)
            )
        if signature.name == "DestroyTemporaryVariable" and self.wild.random() >= self.wildness:
            name = self.choice(TEXTS)
            return raw.TemporaryVariable(shape=self.usual_shape, dtype=dtype, var_name=name)
        takes_datasets = "Dataset" in signature.name or "Iterator" in signature.name
        if not takes_datasets or dtype.kind != "handle" or self.wild.random() < self.wildness / 3:
            return self.tensor(dtype, arg.is_ref)
        dataset = raw.RangeDataset(0, self.integer(), 1, **_OF_NUMBERS)
        if dtype is tl.variant:
            return dataset
        if arg.name == "table_handle":
            return raw.HashTableV2(key_dtype=tl.int64, value_dtype=tl.int64)
        iterator = raw.IteratorV2(shared_name="", container="", **_OF_NUMBERS)
        return self.after(raw.MakeIterator(dataset, iterator), iterator)

    def after(self, op, handle):
        return self.graph.add_operation("Identity", [handle], control_inputs=[op]).outputs[0]

    def tensor(self, dtype, is_ref):
        if dtype is tl.variant or dtype is tl.resource:
            return self.handle(dtype)
        value = self.array(dtype)
        if is_ref:
            variable = tl.raw_ops.VariableV2(shape=value.shape, dtype=dtype)
            return tl.raw_ops.Assign(variable, self.graph.constant(value, dtype))
        if self.random() < 0.5:
            return self.graph.constant(value, dtype)
        source = self.graph.placeholder(dtype)
        self.feeds[source.name] = value
        return source

    def handle(self, dtype):
        raw, kind = tl.raw_ops, self.randrange(4)
        if dtype is tl.variant:
            if kind == 0:
                return self.choice((raw.EmptyTensorMap, raw.OptionalNone))()
            shape = np.int32(self.usual_shape)
            return raw.TensorListReserve(shape, self.integer(INTEGERS), element_dtype=tl.float32)
        if kind == 0:
            return raw.MutableHashTableV2(key_dtype=tl.int64, value_dtype=tl.float32)
        if kind == 1:
            return raw.TensorArrayV3(self.integer(INTEGERS), dtype=tl.float32)[0]
        name, value = f"v{self.random()}", np.ones(self.usual_shape, np.float32)
        handle = raw.VarHandleOp(dtype=tl.float32, shape=value.shape, shared_name=name)
        return self.after(raw.AssignVariableOp(handle, value), handle)

    def node(self, signature):
        attrs = {
            name: self.attr(definition)
            for name, definition in signature.attrs.items()
            if definition.default is REQUIRED or self.random() < 0.3
        }
        for arg in (*signature.inputs, *signature.outputs):
            if arg.number_attr:
                attrs[arg.number_attr] = self.randint(signature.attrs[arg.number_attr].minimum, 3)
        if _OF_NUMBERS.keys() <= signature.attrs.keys() and self.random() < 0.7:
            attrs |= _OF_NUMBERS
        whole = {**signature.defaults, **attrs}
        with self.graph.as_default():
            flat = [
                self.argument(signature, arg, dtype)
                for arg in signature.inputs
                for dtype in arg.dtypes(whole)
            ]
        return self.graph.add_operation(signature.name, signature.group_inputs(flat, whole), attrs)

    def variation(self, original):
        """A copy of a node that runs, of which some constants and attrs are made extreme."""
        self.graph = original.graph
        signature, attrs = original.signature, dict(original.attrs)
        counts = {arg.number_attr for arg in (*signature.inputs, *signature.outputs)}
        for name, definition in signature.attrs.items():
            if name not in counts and self.wild.random() < self.wildness / 2:
                attrs[name] = self.attr(definition)
        flat = [self.spoiled(x) if x.op.type == "Const" else x for x in original.inputs]
        inputs = signature.group_inputs(flat, original.attrs)
        controls = original.control_inputs
        return self.graph.add_operation(original.type, inputs, attrs, control_inputs=controls)

    def spoiled(self, source):
        if self.wild.random() >= self.wildness:
            return source
        value = source.op.attrs["value"].copy()
        if not value.size or self.wild.random() < 0.3:
            return self.tensor(source.dtype, is_ref=False)
        place = self.wild.randrange(value.size)
        if source.dtype is tl.string:
            value.flat[place] = mutate_bytes(self.wild, value.flat[place])
        else:
            integers = WIDE_INTEGERS if value.itemsize == 8 else INTEGERS
            extreme = self.wild.choice(FLOATS if source.dtype.is_floating else integers)
            with np.errstate(all="ignore"):
                value.flat[place] = np.array(extreme).astype(value.dtype)
        return self.graph.constant(value, source.dtype)


def _runs(make_node, draw):
    """Whether the op ran, rather than being refused."""
    with only_our_errors():
        engine = draw.wild.choice(("reference", "reference", "compiled"))
        run_node(make_node(draw), draw.feeds, engine)
        return True
    return False


def check(seed):
    check_op(_signatures()[seed % len(_signatures())].name, seed)


def check_op(name, seed):
    """Finds a recorded and a drawn call that the op accepts, and makes some values extreme."""
    drawn = partial(_Draw.node, signature=registry.signature_of(name))

    def varied(draw):
        return draw.variation(recorded.some_node(name, seed))

    try:
        starts = []
        if recorded.some_node(name, seed) is not None:
            assert _runs(varied, _Draw(seed)), "its recorded call is refused"
            starts.append((varied, seed))
        count = TAME_DRAWS if starts else MOST_TAME_DRAWS
        tames = range(seed * count, (seed + 1) * count)
        starts += islice(((drawn, tame) for tame in tames if _runs(drawn, _Draw(tame))), 1)
        assert starts, "it never ran; test it in tests/ops, and run `python -m fuzz.recorded`"
        for (make_node, tame), wild in product(starts, range(WILD_DRAWS)):
            _runs(make_node, _Draw(tame, wild, wildness=(0.1, 0.3, 0.6)[wild % 3]))
    except Exception as error:
        raise AssertionError(f"{name}: {error!r}") from error
