"""A large result bypasses the caches and its memory serves the next call. No program can tell."""

import numpy as np
import pytest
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


@pytest.mark.parametrize(
    ("stat", "dtype"), [("max", "uint8"), ("max", "int16"), ("sum", "float32"), ("argmax", "int32")]
)
@pytest.mark.parametrize(("axis", "offset"), [(0, 0), (0, 1), (1, 24)])
def test_results_that_bypass_the_caches_are_right_at_any_address(stat, dtype, axis, offset):
    size = 8 if stat == "argmax" else np.dtype(dtype).itemsize
    outputs, period = (16 << 20) // size + 37, 1009
    first = np.random.default_rng(0).integers(0, 99, (period, 4)).astype(dtype)
    rows = np.resize(first, (outputs, 4))
    x = rows if axis == 1 else rows.T.copy()
    expected = np.resize(getattr(np, stat)(first, 1), outputs)
    memory = np.zeros(offset + expected.nbytes + 64, np.uint8)
    getattr(af, stat)(x, axis, out=memory[offset:-64].view(expected.dtype))
    assert memory.tobytes() == bytes(offset) + expected.tobytes() + bytes(64)
    assert "bypasses caches" in af.explain(stat, x, axis)
