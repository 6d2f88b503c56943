"""Functions for Lambda layers, and their bytecode as each version of Python has written it."""

import base64
import json
import lzma
import marshal
from functools import cache
from pathlib import Path

from tests.support.keras_files import h5_bytes, input_layer, layer, sequential

RECORDED = Path(__file__).parents[1] / "data" / "lambda_bytecode.json.xz"

# Each defines `f`, for an input of the shape (2, 3, 4).
TRANSLATED = {
    "scaling": "f = lambda x: x / 127.5 - 1.0",
    "identity": "f = lambda x: x",
    "operators": "f = lambda x: -x ** 2 + (+x) % 3 - x // 0.3 * 2 + 10 ** 10 * (x * 1e-10)",
    "slices": "f = lambda x: x[:, 1:, ::2][..., None, -1] + x[:, :2, 0:1] + x[1:][0, 0, 0]",
    "logic": "f = lambda x: tf.cast(~(x < 0) & (x <= 1) | (x > 1.5) ^ (x >= -1), tf.float32)",
    "equality": "f = lambda x: tf.stack([x == x[:, :1], x != x[:, 1:2]], 1)",
    "matmul": "f = lambda x: x @ tf.transpose(x, [0, 2, 1])",
    "keywords": "f = lambda x: tf.reduce_sum(x, axis=(1, 2), keepdims=True)",
    "defaults": "f = lambda x, low=-0.5, high=0.25: tf.clip_by_value(x, low, high)",
    "closure": "f = (lambda a, b, c: lambda x: x[:, a:b] * c[1])(1, 3, (2.0, 5.0))",
    "shapes": "f = lambda x: tf.reshape(x, (-1, x.shape[1] * int(x.shape[-1] / 2), len('ab')))",
    "stars": "f = lambda x: tf.reshape(*[x, (-1, *x.shape[2:], 3)], **{'name': 'y', **{}})",
    "one star": "f = lambda x: tf.maximum(*tf.split(x, 2, -1))",
    "mixed keywords": "f = lambda x: tf.reduce_max(*[x], axis=1, keepdims=True)",
    "constants": "f = lambda x: x * [1, 2, 3, 4] * np.pi + math.sqrt(2) - np.array([1., 2, 3, 4])",
    "statements": """
def f(x):
    "A docstring."
    a, b, c = tf.unstack(x, axis=1)
    a, b = b, a
    a, b, c = c, a, b
    d = e = a * 2
    d += b
    d -= c / 3
    tf.exp(d)
    return d * e
""",
    "imports": """
def f(x):
    import tensorflow as t
    import tensorflow.math as m
    import tensorflow.nn
    from tensorflow.nn import relu, tanh as squash
    return t.abs(m.sin(relu(x) - squash(x))) + tensorflow.nn.elu(x)
""",
    "long": "def f(x):\n" + "".join(f"    x = x + {n}.5\n" for n in range(300)) + "    return x",
}
REFUSED = {
    "has a condition": "f = lambda x: x if x.ndim > 2 else -x",
    "has a (loop|condition)": "def f(x):\n    for n in (1, 2):\n        x = x * n\n    return x",
    "inner function|has a loop": "f = lambda x: tf.stack([x * n for n in (1, 2)])",
    "an inner function": "f = lambda x: tf.map_fn(lambda row: row, x)",
    "a generator": "def f(x):\n    yield x",
    r"takes \*args": "f = lambda *x: x[0]",
    "changes an object": "def f(x):\n    x[0] = 1\n    return x",
    "exception|SETUP": "def f(x):\n    try:\n        return -x\n    except KeyError:\n        pass",
    "'scale', which the file does not hold": "f = lambda x: x * scale",
    "'os', which": "def f(x):\n    import os\n    return os.getcwd()",
    "'eval', which": "f = lambda x: eval('x')",
    "attribute '__class__'": "f = lambda x: x.__class__",
    "tf.raw_ops.ReadFile, which": "f = lambda x: tf.raw_ops.ReadFile(filename='a')",
    "tf.py_function, which": "f = lambda x: tf.py_function(abs, [x], 'float32')",
}


@cache
def recorded():
    """By version and source, the function as Keras 2 stores it."""
    return json.loads(lzma.decompress(RECORDED.read_bytes()))


def dumped(source):
    exec(source, names := {})
    function = names["f"]
    closure = function.__closure__ and [cell.cell_contents for cell in function.__closure__]
    text = base64.encodebytes(marshal.dumps(function.__code__)).decode()
    return [text, function.__defaults__, closure]


def model_with(function, version="2.15.0", shape=(3, 4), **config):
    config = {"function": function, "function_type": "lambda", **config}
    whole = sequential(input_layer("x", *shape), layer("Lambda", "custom", **config))
    return h5_bytes(whole, {}, version)
