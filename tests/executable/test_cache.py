import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from tensorlet.backends.cpu.codegen import elf, jit
from tensorlet.executable import cache
from tensorlet.executable.target import current_target
from tensorlet.runtime.native.code import Code, callable_of


@dataclass(frozen=True)
class Answer:
    number: int
    parameters = ()

    def emit(self, k):
        k.arguments[0] = self.number


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "code"))
    return tmp_path / "code"


def answer_in_a_new_process(number):
    """Runs the kernel without the help of what this process has loaded."""
    code, words = (
        Code(*elf.link(jit._object_code(Answer(number), current_target()))),
        np.zeros(1, np.int64),
    )
    callable_of(code)(words.ctypes.data)
    return words[0]


def test_with_a_warm_cache_no_ir_is_built(folder, monkeypatch):
    assert answer_in_a_new_process(42) == 42
    monkeypatch.delattr(Answer, "emit")
    assert answer_in_a_new_process(42) == 42


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + b"!" + x[100:]]
)
def test_a_damaged_entry_is_replaced(folder, damage):
    answer_in_a_new_process(7)
    (entry,) = folder.glob("Answer.*")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert answer_in_a_new_process(7) == 7
    assert entry.read_bytes() == whole


def test_an_entry_under_the_name_of_another_is_not_taken(folder):
    cache.store("a", b"code")
    cache.entry_path(folder, "a").rename(cache.entry_path(folder, "b"))
    assert cache.load("b") is None


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file is in the way")
    assert answer_in_a_new_process(3) == 3


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")
def test_a_read_only_folder_is_read_and_one_that_others_can_write_is_not(folder):
    cache.store("key", b"code")
    folder.chmod(0o555)
    assert cache.load("key") == b"code"
    folder.chmod(0o777)
    assert cache.load("key") is None


def test_the_oldest_entries_go_when_it_is_full(folder, monkeypatch):
    for age in range(5):
        cache.store(str(age), bytes(100))
        os.utime(cache.entry_path(folder, str(age)), (1000 - age, 1000 - age))
    monkeypatch.setattr(cache, "MAX_BYTES", 300)
    cache.trim(folder)
    assert sorted(path.name[0] for path in folder.iterdir()) == ["0", "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="each system has its own place")
@pytest.mark.parametrize("base", ["", "relative", "/var/somewhere"])
def test_the_default_folder_is_the_usual_one(base, monkeypatch, tmp_path):
    monkeypatch.delenv(cache.SETTING)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", base)
    expected = base if base.startswith("/") else tmp_path / ".cache"
    assert str(cache.folder()) == f"{expected}/tensorlet"


def test_writers_at_the_same_time_cost_only_time(folder):
    def work(number):
        code, key = bytes([number % 3]) * 100_000, f"key{number % 3}"
        cache.store(key, code)
        return {cache.load(key) for _ in range(5)} <= {code, None}

    def clear():
        for path in folder.glob("*"):
            path.unlink(missing_ok=True)

    with ThreadPoolExecutor(8) as pool:
        answers = []
        for number in range(60):
            answers.append(pool.submit(work, number))
            pool.submit(clear)
    assert all(answer.result() for answer in answers)
    assert answer_in_a_new_process(7) == 7
