"""A model of one op, with arbitrary attrs and inputs, must run or be refused with our errors."""

import random
from functools import cache

import numpy as np

import tensorlet as tl
from fuzz.mutations import FLOATS, INTEGERS, TEXTS, WIDE_INTEGERS
from fuzz.running import MAX_MEMORY, TIMEOUT, only_our_errors
from tensorlet.core import registry
from tensorlet.core.attrs import REQUIRED
from tensorlet.models.file_policy import FilePolicy

TAME_DRAWS = 40
WILD_DRAWS = 9

_USUAL_DTYPES = (tl.float32, tl.float32, tl.int32, tl.int64, tl.string, tl.bool, tl.uint8)


@cache
def _signatures():
    signatures = map(registry.signature_of, sorted(tl.supported_ops()))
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
        assigned = raw.AssignVariableOp(handle, value)
        return self.graph.add_operation("Identity", [handle], control_inputs=[assigned]).outputs[0]

    def node(self, signature):
        attrs = {
            name: self.attr(definition)
            for name, definition in signature.attrs.items()
            if definition.default is REQUIRED or self.random() < 0.3
        }
        for arg in (*signature.inputs, *signature.outputs):
            if arg.number_attr:
                attrs[arg.number_attr] = self.randint(signature.attrs[arg.number_attr].minimum, 3)
        whole = {**signature.defaults, **attrs}
        with self.graph.as_default():
            flat = [
                self.tensor(dtype, arg.is_ref)
                for arg in signature.inputs
                for dtype in arg.dtypes(whole)
            ]
        return self.graph.add_operation(signature.name, signature.group_inputs(flat, whole), attrs)


def _runs(signature, draw):
    """Whether the op ran, rather than being refused."""
    with only_our_errors():
        op = draw.node(signature)
        engine = draw.wild.choice(("reference", "reference", "compiled"))
        no_files = FilePolicy(None, (), ())
        session = tl.Session(draw.graph, engine=engine, max_memory=MAX_MEMORY, files=no_files)
        session.run(op.outputs, draw.feeds, targets=[op], timeout=TIMEOUT)
        return True
    return False


def check(seed):
    check_op(_signatures()[seed % len(_signatures())].name, seed)


def check_op(name, seed):
    """Looks for a tame draw that the op accepts, and then makes some of its values extreme."""
    signature = registry.signature_of(name)
    try:
        for tame in range(seed * TAME_DRAWS, (seed + 1) * TAME_DRAWS):
            if _runs(signature, _Draw(tame)):
                break
        for wild in range(WILD_DRAWS):
            _runs(signature, _Draw(tame, wild, wildness=(0.1, 0.3, 0.6)[wild % 3]))
    except Exception as error:
        raise AssertionError(f"{signature.name}: {error!r}") from error
