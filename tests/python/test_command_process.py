"""The `axfold` command as a process: memory, terminals, pipes, signals and full disks."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import zipfile

import numpy as np
import pytest

from command import finish, start

# The cap lies this far above what the process holds once it has started.
HEADROOM = 32 << 20
CAP_MEMORY = f"""
import re, resource, ml_dtypes, safetensors, axfold._cli
held = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (held + {HEADROOM},) * 2)
"""
CAP_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
LARGE_BYTES = 2 * HEADROOM


@pytest.fixture(autouse=True)
def in_a_folder_with_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AXFOLD_NUM_THREADS", "2")  # stacks count against the cap
    np.savez_compressed("x.npz", weights=np.arange(5000.0).reshape(-1, 2))


def write_large(form):
    """float32 zeros but for a last element of 7."""
    count, dtype = LARGE_BYTES // 4, ">f4" if form == "swapped" else "<f4"
    with contextlib.ExitStack() as stack:
        if form in ("stored", "deflated"):
            method = zipfile.ZIP_STORED if form == "stored" else zipfile.ZIP_DEFLATED
            archive = stack.enter_context(zipfile.ZipFile("large", "w", method, compresslevel=1))
            file = stack.enter_context(archive.open("x.npy", "w"))  # at an odd offset
        else:
            file = stack.enter_context(open("large", "wb"))
        if form == "safetensors":
            tensor = {"dtype": "F32", "shape": [count], "data_offsets": [0, LARGE_BYTES]}
            header = json.dumps({"x": tensor}).encode()
            file.write(len(header).to_bytes(8, "little") + header)
        else:
            fields = {"descr": dtype, "fortran_order": False, "shape": (count,)}
            np.lib.format.write_array_header_1_0(file, fields)
        file.write(bytes(LARGE_BYTES - 4))
        file.write(np.array(7, dtype).tobytes())


@pytest.mark.parametrize("form", ["npy", "swapped", "stored", "deflated", "safetensors"])
def test_a_file_larger_than_memory(form):
    write_large(form)
    status, out, err = finish(start("large", "--json", prelude=CAP_MEMORY))
    os.remove("large")
    assert (status, err) == (0, "")
    (array,) = json.loads(out)["arrays"]
    assert (array["max"], array["mean"]) == (7, 7 / (LARGE_BYTES // 4))


def test_the_cap_would_stop_a_copy():
    copy = f"{CAP_MEMORY}\nbytearray({LARGE_BYTES})"
    assert "MemoryError" in finish(start("x.npz", prelude=copy))[2]


def test_results_larger_than_memory():
    np.lib.format.open_memmap("tall.npy", "w+", np.uint8, (LARGE_BYTES // 8, 1)).flush()
    status, _, err = finish(start("tall.npy", "--axis", 1, prelude=CAP_MEMORY))
    assert (status, err.count("\n")) == (1, 1)


def test_no_room_to_unpack():
    status, _, err = finish(start("x.npz", prelude=CAP_FILES))
    assert (status, err.count("\n")) == (1, 1)
    assert "set TMPDIR to a folder with room" in err


def test_a_failed_save_leaves_the_old_file():
    np.save("x.npy", np.zeros((5000, 2)))
    with open("out.npz", "w") as file:
        file.write("earlier results")
    status, _, err = finish(start("x.npy", "--axis", 1, "--save", "out.npz", prelude=CAP_FILES))
    assert (status, err) == (1, "axfold: cannot save to out.npz: File too large\n")
    with open("out.npz") as file:
        assert file.read() == "earlier results"
    assert sorted(os.listdir()) == ["out.npz", "x.npy", "x.npz"]


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    status, out, _ = finish(start("x.npz", stderr=terminal))
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # which is how a closed terminal ends
        while text := os.read(screen, 4096):
            shown += text
    os.close(screen)
    assert b"array 1 of 1: weights" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert (status, out, "") == finish(start("x.npz"))


def test_a_closed_pipe_ends_it_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = finish(start("x.npz", stdout=writer))
    os.close(writer)
    assert (status, err) == (-signal.SIGPIPE, "")


def test_output_to_a_full_disk():
    np.save("x.npy", np.zeros((5000, 2)))
    with open("out.json", "w") as out:
        process = start("x.npy", "--axis", 1, "--json", stdout=out, prelude=CAP_FILES)
    assert finish(process) == (1, None, "axfold: cannot write the output: File too large\n")


def test_names_that_the_terminal_cannot_encode(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    np.savez("x.npz", größe=[1])
    status, out, _ = finish(start("x.npz"))
    assert status == 0
    assert r"gr\xf6\xdfe" in out


def interrupted_in(function):
    """Press Ctrl-C while `function` is busy for far longer than the test waits."""
    prelude = f"""
import hashlib, os, signal, sys, axfold
signal.signal(signal.SIGINT, signal.default_int_handler)
def busy(*arguments, **keywords):
    print("busy", flush=True)
    {"hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)" if "stats" in function else "input()"}
{function} = busy
"""
    with start("x.npz", "--save", "out.npz", prelude=prelude, stdin=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == "busy\n"
            process.send_signal(signal.SIGINT)
            return process.wait(60), process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize("function", ["axfold.stats", "os.fsync"])
def test_ctrl_c_ends_it_at_once_and_leaves_nothing(function):
    assert interrupted_in(function) == (-signal.SIGINT, "")
    assert os.listdir() == ["x.npz"]
