import pickle

import tensorlet as tl


def test_every_code_but_ok_has_a_class():
    classes = [getattr(tl.errors, name) for name in tl.errors.__all__ if name.endswith("Error")]
    assert {kind.code for kind in classes} | {tl.errors.Code.OK} == set(tl.errors.Code)
    assert len(tl.errors.Code) == 17


def test_status():
    assert tl.Status().ok
    status = tl.errors.DataLossError("cut off").status
    assert (status.ok, status.code.name, status.message) == (False, "DATA_LOSS", "cut off")


def test_the_innermost_node_is_named_once_and_survives_pickling():
    error = tl.errors.NotFoundError("no key").at_node("Find", "inner").at_node("Call", "outer")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (tl.errors.NotFoundError, "Find 'inner': no key")


def test_a_message_cannot_steer_a_terminal():
    error = tl.errors.InvalidArgumentError("é\x1b[2J\n").within("a\rb").at_node("Op", "n", ["\x9b"])
    assert str(error) == "Op 'n': a\\x0db: é\\x1b[2J\n\n  \\x9b"
