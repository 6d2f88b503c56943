"""The C tests, on both libraries in one process."""

import pytest

from tests.support import c_programs

FAMILIES = (*c_programs.FAMILIES, "limits", "lite")


@pytest.fixture(scope="module")
def outcome(prefix, models, tmp_path_factory):
    flags = c_programs.flags_for(prefix, "tensorflow", "tensorflowlite_c")
    program = tmp_path_factory.mktemp("program") / "tests"
    c_programs.compile_tests(program, ("helpers", *FAMILIES), *flags)
    return c_programs.run(program, libraries=prefix / "lib", folder=models)


@pytest.mark.parametrize("name", c_programs.names_in(*FAMILIES))
def test_c(outcome, name):
    c_programs.assert_passed(outcome, name)


def test_the_program_ends_well_and_the_libraries_print_nothing(outcome):
    assert (outcome.returncode, outcome.stderr) == (0, "")
