import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorlet as tl
from tensorlet import lite
from tests.support import tflite_models as models
from tests.support.tflite import Tensor, one_operator

ROW = np.float32([[1, 2, 3, 4]])


def allocated(content):
    interpreter = lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    return interpreter


def index_of(interpreter, name):
    return next(item["index"] for item in interpreter.get_tensor_details() if item["name"] == name)


def step(interpreter, value):
    """Runs a model of one input and one output."""
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], value)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_a_file_runs_as_in_litert(tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.tripler())
    interpreter = lite.Interpreter(model_path=tmp_path / "model.tflite", num_threads=1)
    interpreter.allocate_tensors()
    assert_array_equal(step(interpreter, ROW), 3 * ROW, strict=True)


def test_details_have_literts_keys_and_types():
    interpreter = lite.Interpreter(model_content=models.tripler("int8", scale=0.5, zero_point=-3))
    (details,) = interpreter.get_input_details()
    assert (details["name"], details["index"], details["dtype"]) == ("input", 0, np.int8)
    assert details["quantization"] == (0.5, -3)
    assert_array_equal(details["shape"], np.int32([1, 4]), strict=True)
    assert_array_equal(details["quantization_parameters"]["scales"], np.float32([0.5]), strict=True)


def test_tensors_are_copied_in_and_out():
    interpreter, value = allocated(models.tripler()), ROW.copy()
    interpreter.set_tensor(0, value)
    value[:] = 0
    interpreter.invoke()
    interpreter.get_tensor(1)[:] = 0
    assert_array_equal(interpreter.get_tensor(1), 3 * ROW)


def test_views_write_inputs_and_follow_outputs():
    interpreter = allocated(models.tripler())
    x, y = interpreter.tensor(0)(), interpreter.tensor(1)()
    for value in (1, 5):
        x[:] = value
        interpreter.invoke()
        assert (y == 3 * value).all()
    x[:] = 0
    assert (interpreter.get_tensor(index_of(interpreter, "double")) == 10).all()


def test_resizing_changes_the_details_and_strictness_keeps_fixed_axes():
    interpreter = allocated(models.dense())
    interpreter.resize_tensor_input(0, [5, 3], strict=True)
    with pytest.raises(lite.AllocateTensorsRequiredError):
        interpreter.invoke()
    interpreter.allocate_tensors()
    (details,) = interpreter.get_output_details()
    assert (details["shape"].tolist(), details["shape_signature"].tolist()) == ([5, 2], [-1, 2])
    assert step(interpreter, np.ones((5, 3), np.float32)).tolist() == [[2, 2]] * 5
    with pytest.raises(RuntimeError, match="only an axis of -1"):
        interpreter.resize_tensor_input(0, [5, 4], strict=True)


def test_shapes_that_the_model_cannot_take_fail_when_allocating():
    interpreter = allocated(models.dense())
    interpreter.resize_tensor_input(0, [2, 4])
    with pytest.raises(RuntimeError, match=r"\[2,4\]") as raised:
        interpreter.allocate_tensors()
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), tl.errors.InvalidArgumentError)


def test_a_shape_that_depends_on_data_is_known_after_a_run():
    interpreter = allocated(models.doubling_loop())
    interpreter.set_tensor(1, np.int32([3]))
    step(interpreter, np.float32([7]))
    assert interpreter.get_output_details()[0]["shape"].tolist() == [4]


@pytest.mark.parametrize("value", [ROW.tolist(), ROW[0], np.int32(ROW), [["a"] * 4]])
def test_a_value_needs_exactly_the_tensors_dtype_and_shape(value):
    with pytest.raises(ValueError, match=r"'input': it is float32\[1, 4\]"):
        allocated(models.tripler()).set_tensor(0, value)


def test_an_inner_tensor_is_that_of_the_latest_run_and_leaves_the_state_alone():
    interpreter, two = allocated(models.running_sum()), np.float32([[2]])
    assert [step(interpreter, two).item() for _ in range(2)] == [-2, -4]
    interpreter.set_tensor(0, 50 * two)
    assert interpreter.get_tensor(index_of(interpreter, "sum")) == 4
    assert step(interpreter, two) == -6
    assert interpreter.get_tensor(index_of(interpreter, "sum")) == 6


def test_variable_tensors_can_be_read_set_viewed_and_reset():
    interpreter, one = allocated(models.running_sum()), np.float32([[1]])
    state = index_of(interpreter, "state")
    interpreter.set_tensor(state, 10 * one)
    assert step(interpreter, one) == -11
    interpreter.tensor(state)()[:] = 20
    assert step(interpreter, one) == -21
    assert interpreter.get_tensor(state) == 21
    interpreter.reset_all_variables()
    assert step(interpreter, one) == -1


def test_resource_variables_outlast_a_reset():
    interpreter = allocated(models.counter())
    assert step(interpreter, np.int32(5)) == 10
    interpreter.reset_all_variables()
    assert interpreter.get_tensor(index_of(interpreter, "after")) == 15
    assert step(interpreter, np.int32(5)) == 15


def test_strings_go_in_as_text_and_come_out_as_bytes():
    interpreter = allocated(models.string_picker())
    interpreter.set_tensor(1, np.int32([1]))
    assert step(interpreter, np.array(["a", "é"])).tolist() == ["é".encode()]


def test_signature_runners_resize_by_themselves():
    interpreter = lite.Interpreter(model_content=models.two_signatures())
    assert interpreter.get_signature_list()["add"] == {"inputs": ["a", "b"], "outputs": ["y"]}
    add = interpreter.get_signature_runner("add")
    assert add(a=ROW[0], b=ROW[0, :1])["y"].tolist() == [2, 3, 4, 5]
    assert add.get_output_details()["y"]["shape"].tolist() == [4]
    with pytest.raises(ValueError, match="takes 'a', 'b'"):
        add(a=ROW)
    with pytest.raises(ValueError, match="'sub', 'add'"):
        interpreter.get_signature_runner()


def test_delegates_are_refused():
    with pytest.raises(ValueError, match="delegate") as raised:
        lite.experimental.load_delegate("libedgetpu.so.1")
    assert isinstance(raised.value, tl.errors.UnimplementedError)
    with pytest.raises(ValueError, match="delegate"):
        lite.Interpreter(model_content=models.dense(), experimental_delegates=[object()])


def test_an_operator_that_cannot_run_fails_when_allocating():
    interpreter = lite.Interpreter(model_content=one_operator("Unheard", [Tensor()], [Tensor()]))
    with pytest.raises(RuntimeError, match="Unheard") as raised:
        interpreter.allocate_tensors()
    assert isinstance(raised.value, tl.errors.UnimplementedError)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model_path": "missing.tflite"}, tl.errors.NotFoundError),
        ({"model_content": b"not a model"}, tl.errors.DataLossError),
        ({}, tl.errors.InvalidArgumentError),
    ],
)
def test_a_model_that_cannot_be_loaded(arguments, cause):
    with pytest.raises(lite.ModelLoadError) as raised:
        lite.Interpreter(**arguments)
    assert isinstance(raised.value, cause)
    assert isinstance(raised.value, ValueError)
    assert raised.value.status.code is cause.code


@pytest.mark.parametrize(
    ("dtype", "details", "quantization"),
    [("float32", {}, None), ("uint8", {"scale": 0.003922}, lite.Quantization(0.003922, 0))],
)
def test_the_typed_interface(dtype, details, quantization):
    interpreter = lite.Interpreter(model_content=models.tripler(dtype, **details))
    assert (interpreter.input_count, interpreter.output_count) == (1, 1)
    interpreter.resize_input(0, [2])
    interpreter.allocate_tensors()
    data, tripled = np.array([1, 3], dtype).tobytes(), np.array([3, 9], dtype).tobytes()
    assert interpreter.copy_to_input(0, data) == lite.Tensor(
        "input", dtype, [2], data, quantization
    )
    assert interpreter.copy_to_input(0, [1, 3]) == interpreter.input(0)
    interpreter.invoke()
    assert interpreter.output(0) == lite.Tensor("output", dtype, (2,), tripled, quantization)


def test_the_typed_interface_says_what_to_call_first():
    interpreter = lite.Interpreter(model_content=models.tripler())
    for call in (interpreter.invoke, lambda: interpreter.input(0)):
        with pytest.raises(lite.AllocateTensorsRequiredError):
            call()
    for call in (interpreter.input, interpreter.output):
        with pytest.raises(lite.InvalidTensorIndexError) as raised:
            call(1)
        assert (raised.value.index, raised.value.max_index) == (1, 0)
    interpreter.allocate_tensors()
    with pytest.raises(lite.InvokeRequiredError):
        interpreter.output(0)
    with pytest.raises(lite.InvalidTensorDataCountError) as raised:
        interpreter.copy_to_input(0, bytes(15))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.provided, copy.required) == (15, 16)
