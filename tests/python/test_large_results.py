"""A large result's memory serves the next call, and no program can tell."""

import numpy as np
from numpy._core.multiarray import get_handler_name

import axfold as af

LENGTH = 9 << 20


def doubled(number, length=LENGTH):
    return af.sum(np.broadcast_to(np.float32(number), (length, 2)), axis=1)


def test_a_freed_result_is_reused_and_a_live_one_is_not():
    first = doubled(1)
    address, view = first.ctypes.data, first[::1000]
    del first
    second = doubled(2)
    assert second.ctypes.data != address
    assert (view == 2).all()
    del view
    other = np.ones(LENGTH, np.float32)  # the system would give this a block that it got back
    third = doubled(3)
    assert third.ctypes.data == address
    assert (second == 4).all() and (third == 6).all() and (other == 1).all()


def test_a_freed_result_serves_one_that_is_a_little_smaller():
    address = doubled(1, 2 * LENGTH).ctypes.data
    smaller = doubled(2, 2 * LENGTH - 100_000)
    assert smaller.ctypes.data == address and (smaller == 4).all()


def test_a_result_owns_its_memory_and_can_be_resized():
    for length in (3, LENGTH + 1, 2 * LENGTH):
        result = doubled(1)
        assert result.flags.owndata and result.base is None
        result.resize(length, refcheck=False)
        assert (result[:LENGTH] == 2).all() and not result[LENGTH:].any()
        del result
        assert (doubled(2, length) == 4).all()


def test_other_arrays_keep_numpys_allocator():
    assert get_handler_name(doubled(1)) == "axfold"
    assert get_handler_name(doubled(1, 1000)) == get_handler_name() == "default_allocator"
