"""Worker threads: daemons that help in native code, and come back to Python only to sleep."""

import os
import threading

import numpy as np

from tensorlet.executable.driver import LINE_WORDS, Pool
from tensorlet.executable.schema import ObjectCode
from tensorlet.runtime.native.code import callable_of, load
from tensorlet.runtime.native.crowding import Crowding


class ThreadPool:
    """Helpers for one caller at a time; whoever finds the pool busy runs alone."""

    def __init__(self, threads: int, worker_code: ObjectCode) -> None:
        self._words = np.zeros(Pool.UNCLAIMED + threads * LINE_WORDS, np.int64)
        self._words[Pool.THREADS] = threads
        self.address: int = self._words.ctypes.data
        self._code = load(worker_code)
        self._user: dict[str, object] = {}
        """Unlike a lock, it tells a caller that Ctrl-C has stopped whether the pool is its own."""
        self._alarms = [threading.Lock() for _ in range(1, threads)]
        self._crowding = Crowding(threads)
        self._worker_ids: list[int] = []
        for worker, alarm in enumerate(self._alarms, start=1):
            alarm.acquire()
            thread = threading.Thread(
                target=self._work, args=(worker, alarm), name=f"tensorlet-{worker}", daemon=True
            )
            try:
                thread.start()
            except RuntimeError:
                break  # The system has no more threads; the others take over this one's share.
            self._worker_ids.append(thread.native_id or 0)

    def enter(self, caller: object) -> bool:
        """Takes the pool and wakes its workers. False if the caller is to run alone."""
        if self._user.setdefault("caller", caller) is not caller:
            return False
        crowding = self._crowding
        if crowding.is_due():
            crowding.look([threading.get_native_id(), *self._worker_ids[: crowding.usable - 1]])
        self._words[Pool.ACTIVE] = crowding.usable
        for alarm in self._alarms[: crowding.usable - 1]:
            if alarm.locked():
                alarm.release()
        return crowding.usable > 1

    def leave(self, caller: object) -> None:
        if self._user.get("caller") is caller:
            self._words[Pool.ACTIVE] = 0
            self._user.clear()

    def _work(self, worker: int, alarm: threading.Lock) -> None:
        help_out = callable_of(self._code)
        arguments = np.array([self.address, worker], np.int64)
        address = arguments.ctypes.data
        while alarm.acquire():
            help_out(address)


_pools: dict[int, ThreadPool] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)


def pool_of(threads: int, worker_code: ObjectCode) -> ThreadPool:
    """The process's pool of this many threads, the caller included."""
    return _pools.get(threads) or _pools.setdefault(threads, ThreadPool(threads, worker_code))
