"""A program for LiteRT's CompiledModel, which runs on its classes and on ours."""

import numpy as np

from tests.support.tflite import Subgraph, Tensor, model_table, serialize


def difference(*, has_signature=True):
    """Gives b - a, and that as int8. The signature lists both sides backwards."""
    b, a, z = (Tensor(shape=(1, 3), signature=(-1, 3), name=name) for name in "baz")
    q = Tensor("int8", (1, 3), scale=0.5, zero_point=1, name="q")
    subgraph = Subgraph([b, a], [z, q]).add("SUB", [b, a], [z]).add("QUANTIZE", [z], [q])
    table = model_table(subgraph, signatures={"main": 0} if has_signature else None)
    for signature in table.get(7) or ():
        signature[0].reverse()
        signature[1].reverse()
    return serialize(table)


def observations(model):
    (key,) = model.get_signature_list()
    seen = {"signature": model.get_signature_by_index(0), "none": model.get_signature_index("?")}
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(np.float32([1, 2, 3]))
    inputs[1].write(np.float32([5, 0, 1]))
    inputs[1].write(np.float32([9]))
    model.run_by_index(0, inputs, outputs)
    seen["first"] = outputs[0].read(3, np.float32).tolist(), outputs[1].read(2, np.int8).tolist()

    model.resize_input_tensor(0, [2, 3])
    model.resize_input_tensor_by_name(key, "a", [2, 3])
    given = {name: model.create_input_buffer_by_name(key, name) for name in "ab"}
    taken = {name: model.create_output_buffer_by_name(key, name) for name in "qz"}
    given["a"].write(np.ones((2, 3), np.float32))
    given["b"].write(np.arange(6, dtype=np.float32))
    model.run_by_name(key, given, taken)
    seen["resized"] = taken["z"].read(6, np.float32).tolist()
    seen["details"] = model.get_input_tensor_details(key), model.get_output_tensor_details(key)
    seen["buffer"] = taken["q"].get_tensor_details(), model.get_output_buffer_requirements(0)

    model.run_by_index(0, inputs, outputs)
    seen["shape of the earlier buffers"] = model.get_input_tensor_details(key)["a"]["shape"]
    return seen
