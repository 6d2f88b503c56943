import tensorlet as tl


def test_no_name_of_the_module_hides_an_op():
    assert tl.raw_ops.Any(input=[False, True], axis=0).item() is True
