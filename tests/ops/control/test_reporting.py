import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError, UnimplementedError
from tests.support.ops import check_gradient, run_op


def test_assert():
    assert run_op("Assert", True, ["unused"]) == []
    with pytest.raises(InvalidArgumentError, match=r"assertion failed: \[x is\] \[1 2\.\.\.\]"):
        run_op("Assert", False, ["x is", [1, 2, 3]], summarize=2)
    with pytest.raises(InvalidArgumentError, match="must be a scalar"):
        run_op("Assert", [True], [1])


def test_print_passes_its_input_on_and_stops_after_first_n(capsys):
    op = tl.Graph().add_operation("Print", [7, [[1.5], "a"]], {"message": "got ", "first_n": 2})
    session = tl.Session(op.graph)
    assert [session.run(op) for _ in range(3)] == [7, 7, 7]
    assert capsys.readouterr().err == "got [1.5][a]\n" * 2
    check_gradient("Print", [1.0, 2.0], [0])


def test_print_v2_writes_text_that_cannot_steer_a_terminal(capsys, tmp_path):
    run_op("PrintV2", "é\x1b[2J", output_stream="stdout", end="!")
    run_op("PrintV2", b"\xff")
    assert capsys.readouterr() == ("é\\x1b[2J!", "\\xff\n")
    for _ in range(2):
        run_op("PrintV2", "a", output_stream=f"file://{tmp_path / 'log'}")
    assert (tmp_path / "log").read_bytes() == b"a\na\n"
    with pytest.raises(InvalidArgumentError, match="not an output stream"):
        run_op("PrintV2", "a", output_stream="printer")
    with pytest.raises(tl.errors.NotFoundError, match="absent"):
        run_op("PrintV2", "a", output_stream=f"file://{tmp_path / 'absent' / 'log'}")


def test_abort_leaves_the_process_alive():
    with pytest.raises(UnimplementedError, match="goodbye"):
        run_op("Abort", error_msg="goodbye")
