"""Plans are reused between calls, and between threads, without carrying anything over."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import axfold as af
from axfold._numpy import library

CAPACITY = 512


def test_a_repeated_call_reads_its_own_arguments():
    af.sum(np.ones(3), where=np.ones(3, bool), initial=0)
    af.mean(np.ones(3), weights=np.ones(3))
    missed = library.plans_missed
    assert af.sum(np.array([1.0, 2, 4]), where=np.array([True, False, True]), initial=0.5) == 5.5
    assert af.mean(np.array([1.0, 2, 4]), weights=np.array([0.0, 1, 1])) == 3
    assert library.plans_missed == missed


def test_calls_that_differ_in_one_thing_share_no_plan():
    x = np.arange(49, dtype=np.float32).reshape(7, 7)
    calls = [
        lambda: af.var(x),
        lambda: af.std(x),
        lambda: af.var(x.T),
        lambda: af.var(x[1:]),
        lambda: af.var(x.view(np.int32)),
        lambda: af.var(x, axis=()),
        lambda: af.var(x, axis=0),
        lambda: af.var(x, axis=1),
        lambda: af.var(x, keepdims=True),
        lambda: af.var(x, dtype=float),
        lambda: af.var(x, where=x > 0),
        lambda: af.var(x, where=x[0] > 0),
        lambda: af.var(x, weights=x > 0),
        lambda: af.var(x, weights=2.0),
        lambda: af.var(x, weights=np.float32(2)),
        lambda: af.var(x, correction=1),
        lambda: af.var(x, skipna=True),
        lambda: af.var(x, threads=1),
        lambda: af.sum(x),
        lambda: af.sum(x, initial=0),
        lambda: af.vector_norm(x),
        lambda: af.vector_norm(x, ord=1),
        lambda: af.stats(x, ("var", "std")),
    ]
    for length in range(CAPACITY):  # forgets what other tests have planned
        af.all(np.ones(length, np.int8))
    missed = library.plans_missed
    for call in calls * 2:
        call()
    assert library.plans_missed == missed + len(calls)


def test_the_cache_is_bounded_and_keeps_what_is_used():
    x = np.ones(2 * CAPACITY, np.int16)
    af.max(x)
    missed = library.plans_missed
    for length in range(len(x)):
        assert af.count_nonzero(x[:length]) == length
        af.max(x)
    assert library.plans_kept == CAPACITY
    assert library.plans_missed == missed + len(x)


def test_threads_that_evict_each_others_plans():
    x = np.arange(4000.0)

    def totals(first):
        return [af.sum(x[:length]) for length in range(first, first + CAPACITY)]

    firsts = range(2000, 2800, 100)
    with ThreadPoolExecutor(8) as pool:
        for first, result in zip(firsts, pool.map(totals, firsts), strict=True):
            assert_array_equal(result, x.cumsum()[first - 1 : first - 1 + CAPACITY])


def test_the_gil_is_released():
    x = np.ones(2**22, np.float32)
    af.sum(x)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if a call lets it
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                af.sum(x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
