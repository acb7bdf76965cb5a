"""Calls that meet signals, forks, other threads' writes and OpenMP's binding of threads."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import axfold as af

# None of these would end within the hour.
HUGE = 2**46
ENDLESS = np.broadcast_to(np.float32(1), (HUGE,))
COLUMNS = np.broadcast_to(np.ones(2048, np.float32), (2**34, 2048))[:, :-16]
ROWS = np.broadcast_to(np.ones(2**22, np.float32), (2**24, 2**22))

LONG_CALLS = {
    "plain": lambda **options: af.sum(ENDLESS, **options),
    "columns": lambda **options: af.logsumexp(COLUMNS, axis=0, **options),
    "rows": lambda **options: af.var(ROWS, axis=1, **options),
    "search": lambda **options: af.all(ROWS, **options),
    "stats": lambda **options: af.stats(ROWS, ("argmin", "std"), where=ENDLESS[:1] > 0, **options),
    "expression": lambda **options: af.mean(af.exp(af.lazy(ENDLESS)), **options),
    "join": lambda **options: af.reduce(ENDLESS, lambda a, b: a * b, **options),
    "segments": lambda **options: af.segment_reduce("sum", ENDLESS, [0, 5, HUGE], **options),
    "wide segments": lambda **options: af.segment_reduce("var", COLUMNS, [0, 2**34], **options),
    "joined segments": lambda **options: af.segment_reduce(
        lambda a, b: a + b, ENDLESS, [0, HUGE], **options
    ),
    "keys": lambda **options: af.reduce_runs("sum", ENDLESS[: 2**38], ENDLESS[: 2**38], **options),
}


@contextlib.contextmanager
def soon(handler):
    """Runs a signal handler once this process has computed for a moment."""
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.fixture
def many_threads(monkeypatch):
    monkeypatch.setenv("AXFOLD_NUM_THREADS", "4")


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_call(many_threads, call, threads):
    with pytest.raises(KeyboardInterrupt), soon(signal.default_int_handler):
        LONG_CALLS[call](threads=threads)
    assert af.sum(ENDLESS[: 2**24], threads=threads) == 2**24


def test_ctrl_c_reaches_a_caller_that_waits_for_another_thread(many_threads):
    """The first segments are quickly done, and the caller takes them."""
    x = np.broadcast_to(np.ones(512), (2**40, 512))
    with pytest.raises(KeyboardInterrupt), soon(signal.default_int_handler):
        af.segment_reduce("logsumexp", x, [0, 2**17, 2**30], threads=4)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("stat", ["sum", lambda a, b: a + b], ids=["statistic", "join"])
def test_an_interrupted_update_changes_nothing(many_threads, stat, threads):
    accumulator = af.Accumulator(stat, threads=threads)
    accumulator.update(ENDLESS[:3])
    with pytest.raises(KeyboardInterrupt), soon(signal.default_int_handler):
        accumulator.update(ENDLESS)
    accumulator.update(ENDLESS[: 2**22])
    assert accumulator.stop == accumulator.result() == 2**22 + 3


def test_a_handler_may_use_axfold_and_its_exception_is_kept():
    accumulator = af.Accumulator("sum")
    accumulator.update(ENDLESS[:3])

    def save_and_stop(*_):
        raise ValueError(af.Accumulator.from_bytes(accumulator.to_bytes()).result())

    with pytest.raises(ValueError, match=r"^3\.0$"), soon(save_and_stop):
        accumulator.update(ENDLESS)


def test_a_call_goes_on_after_a_handler_that_returns(many_threads):
    sums = []
    with soon(lambda *_: sums.append(af.sum(ENDLESS[: 2**24]))):
        total = af.sum(ENDLESS[: 2**32])
    assert (total, sums) == (2**32, [2**24])


def test_a_handlers_chunk_is_not_lost():
    accumulator = af.Accumulator("sum")
    feeding = soon(lambda *_: accumulator.update(ENDLESS[:3]))
    with pytest.raises(ValueError, match="a signal handler gave"), feeding:
        accumulator.update(ENDLESS[: 2**32])
    assert accumulator.result() == 3


def test_pytorch_learns_that_an_interrupted_call_wrote_to_out():
    torch = pytest.importorskip("torch")
    out = torch.zeros(())
    with pytest.raises(KeyboardInterrupt), soon(signal.default_int_handler):
        af.sum(torch.ones(()).expand(HUGE), out=out)
    assert out._version == 1


@pytest.mark.parametrize("width", [1, 35])
def test_a_segment_read_in_several_stretches_has_the_bits_of_its_own_call(width):
    x = np.random.default_rng(0).standard_normal((2**23 // width + 99, width), np.float32)
    alone = af.var(x[3:], axis=0, threads=1)
    assert af.segment_reduce("var", x, [3, len(x)], threads=1).tobytes() == alone.tobytes()


def run_python(program, **variables):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program],
        env=os.environ | variables, capture_output=True, text=True, timeout=120, check=False,
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


FORK_WHILE_BUSY = """
import copy, os, signal, threading, time, numpy as np, axfold as af
ones = np.broadcast_to(1.0, (2**50,))
busy = af.Accumulator("sum")
busy.update(ones[:3])
idle = copy.copy(busy)
threading.Thread(target=busy.update, args=(ones,), daemon=True).start()
start = time.process_time()
while time.process_time() < start + 0.2:
    time.sleep(0.01)
if os.fork() == 0:
    signal.alarm(20)
    for use in (busy.result, busy.to_bytes, lambda: busy.update(ones), lambda: idle.merge(busy)):
        try:
            use()
        except RuntimeError as error:
            print("forked" in str(error))
    idle.update(ones[:2])
    print(idle.result())
else:
    os.wait()
"""


def test_a_child_is_refused_only_the_accumulator_that_was_busy():
    assert run_python(FORK_WHILE_BUSY).split() == ["True"] * 4 + ["5.0"]


@pytest.mark.parametrize("stat", ["sum", "argmax", lambda a, b: a + b], ids=["sum", "arg", "join"])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_offsets_and_keys_that_another_thread_rewrites(monkeypatch, many_threads, stat, width):
    monkeypatch.setenv("AXFOLD_TEST_THREAD_ELEMENTS", "64")
    x = np.ones((100_000, width), np.float32)
    offsets = np.r_[0:30_000:3, 30_000:40_000:100, 40_000:100_001:20_000]
    keys = np.arange(len(x)) // 1000
    done = threading.Event()

    def rewrite():
        random = np.random.default_rng(0)
        while not done.is_set():
            for array in (offsets, keys):
                at = random.choice([random.integers(len(array) - 3), len(array) - 3])
                saved = array[at : at + 3].copy()
                array[at : at + 3] = random.choice([0, -5, 2**40, -(2**63), saved[0], len(x)])
                time.sleep(1e-5)
                array[at : at + 3] = saved
                time.sleep(1e-4)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(100):
            with contextlib.suppress(ValueError):
                results = af.segment_reduce(stat, x, offsets)
                assert np.all((results >= -1) & (results <= len(x)))
            with contextlib.suppress(ValueError):
                firsts, results = af.reduce_runs(stat, x, keys)
                assert len(firsts) == len(results)
    finally:
        done.set()
        writer.join()


BOUND_BY_OPENMP = """
import os, time
os.sched_setaffinity(0, {allowed})
import numpy as np, axfold as af, torch
assert len(os.sched_getaffinity(0)) == 1
x = np.broadcast_to(1.0, (2**28,))
before = set(os.listdir("/proc/self/task"))
af.sum(x)
time.sleep(0.5)  # a thread lacks the caller's processor until it has woken
print([os.sched_getaffinity(int(task)) for task in set(os.listdir("/proc/self/task")) - before])
"""


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one processor")
@pytest.mark.parametrize("count", [1, 2])
def test_openmps_binding_is_no_limit_but_the_users_is(count, monkeypatch):
    monkeypatch.delenv("AXFOLD_NUM_THREADS", raising=False)
    if "1 thread" in af.explain("sum", ENDLESS):
        pytest.skip("the quota is one processor")
    allowed = set(sorted(os.sched_getaffinity(0))[-count:])
    program = BOUND_BY_OPENMP.format(allowed=allowed)
    helpers = run_python(program, OMP_PROC_BIND="true", OMP_PLACES="threads")
    assert helpers == f"{[allowed] * (count - 1)}\n"


ON_PYTORCHS_THREADS = """
import os, signal, torch, axfold as af
threads = lambda: len(os.listdir("/proc/self/task"))
torch.set_num_threads(2)
x = torch.ones(2**22)
x.sum()
before = threads()
print(af.sum(x).item(), threads() - before, flush=True)
if os.fork() == 0:
    signal.alarm(20)
    print(x.sum().item(), af.sum(x).item())
else:
    os.wait()
    torch.set_num_threads(1)
    before = threads()
    print(af.sum(x).item(), threads() - before)
"""


FORKED_BEFORE_AXFOLD = """
import os, signal, torch
torch.set_num_threads(2)
x = torch.ones(2**22)
x.sum()
if os.fork() == 0:
    signal.alarm(20)
    import axfold as af
    print(af.sum(x).item())
else:
    os.wait()
"""


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")
def test_a_child_does_not_wait_for_threads_that_only_its_parent_has():
    assert run_python(FORKED_BEFORE_AXFOLD, AXFOLD_NUM_THREADS="2") == f"{2.0**22}\n"


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")
def test_tensors_use_pytorchs_threads_which_a_fork_survives():
    program = "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])\n"
    found = run_python(program + ON_PYTORCHS_THREADS, AXFOLD_NUM_THREADS="2").split()
    assert found == [total := str(2.0**22), "0", total, total, total, "1"]


# logsumexp has the largest frames.
ON_A_SMALL_STACK = """
import threading, numpy as np, axfold as af
def call():
    x = np.zeros((600, 30))
    for axis in (0, 1):
        lse = af.logsumexp(x, axis=axis, threads=1)
        print(np.allclose(lse, np.log(x.shape[axis])), af.matmul(x, x.T, threads=1).max())
threading.stack_size(128 << 10)
threading.Thread(target=call).start()
"""


def test_calls_fit_the_documented_stack():
    assert run_python(ON_A_SMALL_STACK) == "True 0.0\n" * 2
