"""Writes small TensorFlow.js models, as its converter lays them out."""

import base64
import json

import numpy as np

FLOAT = {"type": "DT_FLOAT"}


def text(value):
    return base64.b64encode(value.encode()).decode()


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": list(inputs), "attr": attrs}


def const(name, dtype="DT_FLOAT", shape=(1,)):
    """Its value is in the manifest."""
    tensor = {"dtype": dtype, "tensorShape": {"dim": [{"size": str(n)} for n in shape]}}
    return node(name, "Const", dtype={"type": dtype}, value={"tensor": tensor})


def placeholder(name, shape, dtype="DT_FLOAT"):
    dims = {"dim": [{"size": str(n)} for n in shape]}
    return node(name, "Placeholder", dtype={"type": dtype}, shape={"shape": dims})


def fused(name, op, inputs, steps, **attrs):
    if "MatMul" not in op:
        attrs |= {"strides": {"list": {"i": ["1"] * 4}}, "padding": {"s": text("VALID")}}
    return node(name, op, *inputs, T=FLOAT, fused_ops={"list": {"s": [*map(text, steps)]}}, **attrs)


def weight(name, value, **more):
    """An entry of the manifest, and its bytes. With `quantization`, the value is as stored."""
    array = np.asarray(value)
    if array.dtype.kind == "U":
        items = [item.encode() for item in array.ravel().tolist()]
        dtype, data = "string", b"".join(len(x).to_bytes(4, "little") + x for x in items)
    elif "quantization" in more:
        dtype, data = "float32", array.astype(more["quantization"]["dtype"]).tobytes()
    else:
        dtype = {"f": "float32", "i": "int32", "b": "bool"}[array.dtype.kind]
        data = array.astype(dtype).tobytes()
    return {"name": name, "shape": list(array.shape), "dtype": dtype, **more}, data


def contents(topology, weights, shard_bytes=1 << 22, **more):
    """The description, and the shards by name."""
    data = b"".join(data for _, data in weights)
    starts = range(0, len(data), shard_bytes)
    shards = {f"shard{n}.bin": data[at : at + shard_bytes] for n, at in enumerate(starts)}
    manifest = [{"paths": list(shards), "weights": [entry for entry, _ in weights]}]
    return {"modelTopology": topology, "weightsManifest": manifest, **more}, shards


def write(folder, description, shards):
    folder.mkdir(exist_ok=True)
    for name, data in shards.items():
        (folder / name).write_bytes(data)
    (folder / "model.json").write_text(json.dumps(description))
    return folder / "model.json"


def graph(nodes, weights, functions=(), **more):
    topology = {"node": nodes, "library": {"function": [*functions]}, "versions": {"producer": 999}}
    return contents(topology, weights, **more)


def convolutions():
    """Gives prelu(relu6(depthwise) as 1 x 1 convolution + 1, 0.5) for images of 2 channels."""
    nodes = [
        placeholder("x", [-1, 2, 2, 2]),
        *map(const, ["depthwise", "filter", "bias", "slope"]),
        fused("a", "FusedDepthwiseConv2dNative", ["x", "depthwise"], ["NoOp", "Relu6"]),
        fused("y", "_FusedConv2D", ["a", "filter", "bias", "slope"], ["BiasAdd", "Prelu"]),
    ]
    weights = [
        weight("depthwise", np.reshape([1.0, 2], (1, 1, 2, 1)), quantization={"dtype": "float16"}),
        weight(
            "filter",
            np.reshape([4, 0], (1, 1, 2, 1)),
            quantization={"dtype": "uint8", "scale": 0.5, "min": -1},
        ),
        weight("bias", [1.0]),
        weight("slope", [[[0.5]]]),
    ]
    signature = {"inputs": {"image": {"name": "x:0"}}, "outputs": {"map": {"name": "y:0"}}}
    return graph(nodes, weights, shard_bytes=5, signature=signature)


def table(is_captured=True):
    """Looks `words` up in {"a": 1, "bé": 2}. Both graphs have a constant called `Const`."""
    kinds = {"Tin": {"type": "DT_STRING"}, "Tout": {"type": "DT_INT64"}}
    own = node("table", "HashTableV2", key_dtype=kinds["Tin"], value_dtype=kinds["Tout"])
    nodes = [
        placeholder("words", [-1], "DT_STRING"),
        placeholder("table", [], "DT_RESOURCE") if is_captured else own,
        const("Const", "DT_INT64", ()),
        node("ids", "LookupTableFindV2", "table", "words", "Const", **kinds),
    ]
    filling = [
        own,
        const("keys", "DT_STRING"),
        const("Const", "DT_INT64"),
        node("fill", "LookupTableImportV2", "table", "keys", "Const", **kinds),
    ]
    more = {"modelInitializer": {"node": filling}}
    if is_captured:
        handle = {"table:0": {"name": "table:0", "resourceId": 7}}
        inputs = {"words": {"name": "words:0"}, **handle}
        more["signature"] = {"inputs": inputs, "outputs": {"ids:0": {"name": "ids:0"}}}
        more["initializerSignature"] = {"outputs": handle}
    weights = [weight("Const", -1), weight("keys", ["a", "bé"]), weight("Const", [1, 2])]
    return graph(nodes, weights, **more)


def function_call():
    """Gives (x + 3) * 3. The names are as wrong as the converter leaves them."""
    argument = [{"name": "x", "type": "DT_FLOAT"}]
    function = {
        "signature": {
            "name": "f",
            "inputArg": argument,
            "outputArg": [{**argument[0], "name": "y"}],
        },
        "nodeDef": [
            const("f/k"),
            node("k_sum", "AddV2", "x", "f/k:output:0", "^k", T=FLOAT),
            node("product", "Mul", "f/k_sum:z:0", "f/k:output:0", T=FLOAT),
        ],
        "ret": {"y": "product:z:0"},
    }
    kinds = {"list": {"type": ["DT_FLOAT"]}}
    call = node("y", "PartitionedCall", "x", Tin=kinds, Tout=kinds, f={"func": {"name": "f"}})
    return graph([placeholder("x", [-1]), call], [weight("f/k", [3.0])], [function])


def layer(class_name, name, **config):
    return {"class_name": class_name, "config": {"name": name, **config}}


def layers(shape, members, weights):
    first = layer("InputLayer", "x", batch_input_shape=[None, *shape], dtype="float32")
    config = layer("Sequential", "model", layers=[first, *members])
    return contents(config | {"keras_version": "tfjs-layers 4.22.0"}, weights)


def nested_layers(names=("a/b/kernel", "a/b/bias", "a/kernel", "a/bias")):
    """Gives (2 x + 1) * 3 + 5."""
    inner = layer("Sequential", "inner", layers=[layer("Dense", "a/b", units=1)])
    weights = [*map(weight, names, ([[2.0]], [1.0], [[3.0]], [5.0]))]
    extra = weight("iter", 9, group="optimizer")
    return layers([1], [inner, layer("Dense", "a", units=1)], [*weights[2:], *weights[:2], extra])
