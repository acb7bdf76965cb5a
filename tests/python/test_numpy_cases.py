"""Faults of other libraries that take NumPy's layouts or Python's processes and threads to show."""

import concurrent.futures
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import axfold as af
import reference
from random_cases import assert_same_bits

STATS = ("sum", "max", "argmin", "var")


def noise(shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def check_like_a_contiguous_copy(view):
    copy = np.ascontiguousarray(view, view.dtype.newbyteorder("="))
    for stat in STATS:
        for axis in (None, *range(view.ndim)):
            got = getattr(af, stat)(view, axis=axis)
            assert_same_bits(got, reference.reduce(stat, copy, axis), (stat, axis))


@pytest.mark.parametrize("tag", ["i4", "i1"])
@pytest.mark.parametrize("field", ["f8", "f4", "f2", ">f8"])
def test_field_of_packed_records(tag, field):
    records = np.zeros((37, 130), [("tag", tag), ("value", field)])
    records["tag"], records["value"] = -1, noise(records.shape)
    check_like_a_contiguous_copy(records["value"])


@pytest.mark.parametrize("offset", [*range(0, 64, 8), 1, 4, 63])
def test_bits_do_not_follow_the_address(offset):
    memory = np.zeros(430 * 8 + 128, np.uint8)
    x = np.ndarray(430, np.float64, memory, -memory.ctypes.data % 64 + offset)
    x[:] = noise(430)
    check_like_a_contiguous_copy(x)


def test_overlapping_windows():
    check_like_a_contiguous_copy(np.lib.stride_tricks.sliding_window_view(noise(500), 70))


def test_diagonal_and_parts_of_complex_numbers():
    z = noise((90, 180)).view(np.complex128)
    for view in (z.real, z.imag, z.imag.diagonal(1)):
        check_like_a_contiguous_copy(view)


def test_the_highest_rank():
    x = noise((2, 1, 1) * 10 + (3, 2)).T
    axes = tuple(range(0, 32, 2))
    assert_same_bits(af.var(x, axis=axes), reference.reduce("var", x, axes))


def test_booleans_that_hold_other_bytes_than_one():
    flags = np.tile(np.uint8([0, 1, 2, 255]), 100).view(bool)
    assert af.sum(flags) == 300
    assert af.argmax(flags) == 1
    assert af.count(np.ones(400), where=flags) == 300


def test_a_field_of_packed_records_as_out():
    x = noise((50, 9))
    records = np.full(50, -1, [("tag", "i4"), ("total", "f8")])
    af.sum(x, axis=1, out=records["total"])
    assert_same_bits(records["total"], reference.reduce("sum", x, 1))
    assert np.all(records["tag"] == -1)


def test_callers_threads_and_pools_within_pools():
    arrays = [noise((700 + i, 1000), np.float32) for i in range(8)]
    expected = [reference.reduce("sum", x, i % 2) for i, x in enumerate(arrays)]

    def from_an_inner_pool(i):
        with concurrent.futures.ThreadPoolExecutor(3) as inner:
            return list(inner.map(lambda _: af.sum(arrays[i], axis=i % 2), range(12)))

    with concurrent.futures.ThreadPoolExecutor(8) as outer:
        for i, results in enumerate(outer.map(from_an_inner_pool, range(8))):
            for got in results:
                assert_same_bits(got, expected[i])


def run_with_threads(script):
    """A fresh process, so that the pool has real threads and a hang cannot stop the suite."""
    prelude = """
        import multiprocessing, threading
        import numpy as np
        import axfold as af

        x = np.random.default_rng(0).standard_normal(1 << 22, np.float32)
        def total(_=None):
            return af.sum(x).tobytes()
        expected = total()
    """
    subprocess.run(
        [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(script)],
        env={**os.environ, "AXFOLD_NUM_THREADS": "4", "AXFOLD_TEST_THREAD_ELEMENTS": str(2**17)},
        timeout=120,
        check=True,
    )


def test_fork_after_a_threaded_sum():
    run_with_threads("""
        with multiprocessing.get_context("fork").Pool(3) as pool:
            assert pool.map(total, range(6)) == [expected] * 6
        assert total() == expected
    """)


def test_fork_while_another_thread_reduces():
    run_with_threads("""
        stop, seen = threading.Event(), set()
        def keep_reducing():
            while not stop.is_set():
                seen.add(total())
        thread = threading.Thread(target=keep_reducing, daemon=True)
        thread.start()
        for _ in range(10):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply_async(total).get(60) == expected
        stop.set()
        thread.join()
        assert seen == {expected}
    """)


def test_a_child_that_a_signal_handler_forks_gets_an_error():
    run_with_threads("""
        import os, signal
        children = []
        def fork(*_):
            children.append(os.fork())
            if children != [0]:
                raise TimeoutError
        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            af.logsumexp(np.broadcast_to(np.arange(2.0**20), (2**10, 2**20)))
        except TimeoutError:
            assert os.waitpid(children[0], 0)[1] == 0
        except RuntimeError as error:
            os._exit("forked during the call" not in str(error))
    """)


def test_exit_while_a_daemon_thread_reduces():
    run_with_threads("""
        started = threading.Event()
        def keep_reducing():
            while total():
                started.set()
        threading.Thread(target=keep_reducing, daemon=True).start()
        started.wait()
    """)
