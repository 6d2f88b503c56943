import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.executable.driver import CALL_HEADER_WORDS, StepWord
from tensorlet.executable.verifier import calls_in, verify
from tests.support.engines import normal, plan_of


@pytest.fixture(scope="module")
def executable():
    return plan_of(lambda x: raw.Atan2(x @ normal(64, 64), 1.0), normal(4, 64)).executable


def with_steps(executable, steps):
    return executable._replace(main=executable.main._replace(steps=steps))


def with_table(executable, **changes):
    first, *others = executable.main.steps
    region = first.work.region._replace(table=first.work.region.table._replace(**changes))
    return with_steps(
        executable, [first._replace(work=first.work._replace(region=region)), *others]
    )


def with_word(executable, find_place):
    words = executable.main.steps[0].work.region.table.words.copy()
    words[find_place(next(calls_in(words.tolist(), 1)))] = 99
    return with_table(executable, words=words)


FAULTS = {
    "read before it is written": lambda x: with_steps(x, x.main.steps[::-1]),
    "never written": lambda x: with_steps(x, x.main.steps[:1]),
    "written twice": lambda x: with_steps(x, x.main.steps * 2),
    "before it is defined": lambda x: x._replace(recipes=x.recipes[::-1]),
    "has no kernel": lambda x: with_table(x, relocations={}),
    "unknown base": lambda x: with_word(x, lambda call: call.place + CALL_HEADER_WORDS + 1),
    "jump leaves": lambda x: with_word(x, lambda call: StepWord.TARGET),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_executable_is_refused(executable, fault):
    verify(executable)
    with pytest.raises(tl.errors.InternalError, match=fault):
        verify(FAULTS[fault](executable))
