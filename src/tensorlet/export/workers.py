"""Emits the functions that start, wake and stop a context's threads."""

from enum import IntEnum

from tensorlet.backends.cpu.codegen.functions import Function, as_int, words_at
from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_least
from tensorlet.core import dtypes
from tensorlet.executable.driver import LINE_WORDS, Pool
from tensorlet.export.layout import CODE_SYMBOL, WORD, Context, TargetRecord

_SIG_SETMASK, _SIGSET_WORDS = 2, 16
_CPU_SET_WORDS = 128


class _Worker(IntEnum):
    POOL = 0
    NUMBER = 1
    """These two are the arguments of the workers' loop."""
    CONTEXT = 2
    THREAD = 3
    ALARM = 4
    """A `sem_t`."""
    SIZE = LINE_WORDS


def _worker(context: Pointer, index: Value) -> Pointer:
    return words_at(context[Context.WORKERS]) + index * _Worker.SIZE


def count_cores(k: Function) -> None:
    """Those that this thread may run on."""
    cores, count = k.stack_array(dtypes.int64, _CPU_SET_WORDS), k.variable(0)
    failed = as_int(k.invoke("sched_getaffinity", 0, WORD * _CPU_SET_WORDS, cores))
    with k.when(failed.equals(0)), k.loop(_CPU_SET_WORDS) as index:
        count.set(count.get() + cores[index].intrinsic("ctpop"))
    k.gives(at_least(count.get(), 1))


def start_workers(k: Function, address: Value, threads: Value) -> None:
    """The caller is one of the threads. If the system has no more, fewer do the work."""
    context = words_at(address)
    pool_bytes = WORD * (Pool.UNCLAIMED + threads * LINE_WORDS)
    size = pool_bytes + WORD * _Worker.SIZE * threads
    pool = k.invoke("tl.take", context + Context.KEPT, size)
    with k.when(pool.equals(0)):
        k.gives(0)
    k.invoke("memset", pool, 0, size)
    context[Context.POOL], context[Context.WORKERS] = pool, pool + pool_bytes
    context[Context.PROCESS] = as_int(k.invoke("getpid"))
    # A new thread inherits the mask, so none of the host's signals reaches a worker.
    blocked, before = (k.stack_array(dtypes.int64, _SIGSET_WORDS) for _ in range(2))
    k.invoke("sigfillset", blocked)
    k.invoke("pthread_sigmask", _SIG_SETMASK, blocked, before)
    with k.loop(threads - 1):
        count = context[Context.WORKER_COUNT]
        worker = _worker(context, count)
        worker[_Worker.POOL], worker[_Worker.NUMBER] = pool, count + 1
        worker[_Worker.CONTEXT] = address
        k.invoke("sem_init", worker + _Worker.ALARM, 0, 0)
        main = k.address_of("tl.work")
        failed = as_int(k.invoke("pthread_create", worker + _Worker.THREAD, 0, main, worker))
        with k.when(failed.equals(0)):
            context[Context.WORKER_COUNT] = count + 1
    k.invoke("pthread_sigmask", _SIG_SETMASK, before, 0)
    words_at(pool)[Pool.THREADS] = context[Context.WORKER_COUNT] + 1


def work(k: Function, address: Value) -> None:
    worker = words_at(address)
    context = words_at(worker[_Worker.CONTEXT])
    help_out = k.address_of(CODE_SYMBOL) + words_at(context[Context.TARGET])[TargetRecord.WORKER]

    def is_needed() -> Value:
        k.invoke("sem_wait", worker + _Worker.ALARM)
        return (context + Context.IS_CLOSING).load_acquire().equals(0)

    with k.while_(is_needed):
        k.call(help_out, worker)


def wake_workers(k: Function, address: Value) -> None:
    context, pending = words_at(address), k.stack_array(dtypes.int32, 1)
    pool = words_at(context[Context.POOL])
    (pool + Pool.ACTIVE).store_release(pool[Pool.THREADS])
    with k.loop(context[Context.WORKER_COUNT]) as index:
        alarm = _worker(context, index) + _Worker.ALARM
        k.invoke("sem_getvalue", alarm, pending)
        with k.when(pending[0] <= 0):
            k.invoke("sem_post", alarm)


def stop_workers(k: Function, address: Value) -> None:
    context = words_at(address)
    with k.when(context[Context.PROCESS].differs(as_int(k.invoke("getpid")))):
        k.gives(0)
    (context + Context.IS_CLOSING).store_release(k.constant(1))
    with k.loop(context[Context.WORKER_COUNT]) as index:
        k.invoke("sem_post", _worker(context, index) + _Worker.ALARM)
    with k.loop(context[Context.WORKER_COUNT]) as index:
        k.invoke("pthread_join", _worker(context, index)[_Worker.THREAD], 0)


FUNCTIONS = (count_cores, start_workers, work, wake_workers, stop_workers)
