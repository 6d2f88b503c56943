"""Small .tflite models of several operators, for the tests of the loader and the interpreter."""

import numpy as np

from tests.support.tflite import Subgraph, Tensor, constant, one_operator, write


def tripler(dtype="float32", **details):
    """output = input + input + input, through the inner tensor "double"."""
    x, double, y = (
        Tensor(dtype, (1, 4), name=name, **details) for name in ("input", "double", "output")
    )
    graph = Subgraph([x], [y]).add("ADD", [x, x], [double]).add("ADD", [double, x], [y])
    return write(graph, signatures={"serving_default": 0})


def dense():
    """y = x @ [[1, 0], [0, 1], [1, 1]], for any batch size."""
    x = Tensor("float32", (1, 3), name="x", signature=(-1, 3))
    y = Tensor("float32", (1, 2), name="y", signature=(-1, 2))
    weights = constant([[1.0, 0, 1], [0, 1, 1]], name="weights")
    return one_operator("FULLY_CONNECTED", [x, weights, None], [y])


def two_signatures():
    def subgraph(name):
        a, b, y = (Tensor(shape=(1,), name=name, signature=(-1,)) for name in "bay")
        return Subgraph([a, b], [y]).add(name, [a, b], [y])

    return write(subgraph("SUB"), subgraph("ADD"), signatures={"sub": 0, "add": 1})


def running_sum():
    """An RNN that adds its input to its variable tensor "state"; "y" is minus that "sum"."""
    x, total, y = (Tensor(shape=(1, 1), name=name) for name in ("x", "sum", "y"))
    state = Tensor(shape=(1, 1), name="state", variable=True)
    one, zero = constant([[1.0]]), constant([0.0])
    graph = Subgraph([x], [y]).add("RNN", [x, one, one, zero, state], [total])
    return write(graph.add("NEG", [total], [y]))


def counter():
    """A resource variable that starts at 10. Each run gives its value, and adds "step" to it."""
    handle, own_handle = Tensor("resource"), Tensor("resource")
    step, before, after, y = (
        Tensor("int32", name=name) for name in ("step", "before", "after", "y")
    )
    main = Subgraph([step], [y]).add("CALL_ONCE", [], [], init_subgraph=1)
    main.add("VAR_HANDLE", [], [handle], shared_name="count").add(
        "READ_VARIABLE", [handle], [before]
    )
    main.add("ADD", [before, step], [after]).add("ASSIGN_VARIABLE", [handle, after], [])
    main.add("ABS", [before], [y])
    init = Subgraph().add("VAR_HANDLE", [], [own_handle], shared_name="count")
    return write(main, init.add("ASSIGN_VARIABLE", [own_handle, constant(10)], []))


def string_picker():
    """y = words[indices]"""
    words, indices = Tensor("string", (2,), name="words"), Tensor("int32", (1,), name="indices")
    return one_operator("GATHER", [words, indices], [Tensor("string", (1,), name="y")])


def doubling_loop():
    """Concatenates "x" with itself until it has at least "least" elements."""

    def loop_variables():
        return Tensor(shape=(1,), name="x"), Tensor("int32", (1,), name="least")

    x, least = loop_variables()
    size, proceeds = Tensor("int32", (1,)), Tensor("bool", (1,))
    cond = Subgraph([x, least], [proceeds]).add("SHAPE", [x], [size], out_type="int32")
    cond.add("LESS", [size, least], [proceeds])
    (x, least), longer = loop_variables(), Tensor(shape=(2,))
    body = Subgraph([x, least], [longer, least]).add("CONCATENATION", [x, x], [longer])
    inputs, y = loop_variables(), Tensor(shape=(1,), name="y")
    main = Subgraph(inputs, [y])
    main.add("WHILE", inputs, [y, Tensor("int32", (1,))], cond_subgraph=1, body_subgraph=2)
    return write(main, cond, body)


SPARSE_MATRIX = np.float32([[0, 0, 1, 2], [0, 0, 3, 4], [0, 0, 0, 0], [0, 0, 0, 0]])


def sparse_tensor(segments=(0, 1, 1), indices=(1,)):
    """SPARSE_MATRIX, in blocks of 2 by 2."""
    compressed = {0: ("b", 1), 2: ("B", 1), 3: {0: np.int32(segments)}}
    compressed |= {4: ("B", 3), 5: {0: np.uint8(indices)}}
    two = {1: ("i", 2)}
    sparsity = {0: np.int32([0, 1, 2, 3]), 1: np.int32([0, 1]), 2: [two, compressed, two, two]}
    return Tensor(shape=(4, 4), data=np.float32([1, 2, 3, 4]).tobytes(), extra={6: sparsity})


def densifier(**details):
    """Its result has the name that LiteRT would give it anyway."""
    return one_operator(
        "DENSIFY", [sparse_tensor(**details)], [Tensor(shape=(4, 4), name="Densify_output")]
    )


BLOCK_WEIGHTS = np.arange(256).reshape(4, 64) % 15 - 7
BLOCK_SCALES = np.float16([[0.5, 0.25], [1, 2], [3, 1], [0.75, 4]])


def blockwise(operator, x):
    """FULLY_CONNECTED or EMBEDDING_LOOKUP on int4 weights with a scale for every 32."""
    y, scales = Tensor(name="y"), constant(BLOCK_SCALES)
    graph = Subgraph([x], [y])
    blocks = {0: ("i", int(graph.indices([scales])[0])), 1: ("i", -1), 2: ("i", 32)}
    weights = constant(BLOCK_WEIGHTS, "int4", extra={4: {4: ("B", 2), 5: blocks}})
    return write(graph.add(operator, [x, weights], [y]))
