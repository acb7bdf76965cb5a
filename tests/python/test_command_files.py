"""What the `axfold` command makes of good, odd and damaged files."""

import io
import json
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from command import Command
from random_cases import FLOAT8S, TYPES

VALUES = np.array([[1, 2, 4], [0, 3, 8]])
COLUMN_SUMS = [1, 5, 12]


@pytest.fixture
def axfold(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capfd)


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)
    return name


def write_zip(name, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(name, "w", method) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return name


def write_safetensors(name, header, data):
    text = json.dumps(header).encode()
    return write(name, len(text).to_bytes(8, "little") + text + data)


SAVERS = {
    "npy": lambda x: write("x.npy", npy_bytes(x)),
    "stored": lambda x: np.savez("x.npz", x=x) or "x.npz",
    "deflated": lambda x: np.savez_compressed("x.npz", x=x) or "x.npz",
    "lzma": lambda x: write_zip("x.npz", {"x.npy": npy_bytes(x)}, zipfile.ZIP_LZMA),
    "safetensors": lambda x: write("x.safetensors", safetensors.numpy.save({"x": x})),
}
NUMPY_FORMS = [form for form in SAVERS if form != "safetensors"]


@pytest.mark.parametrize("form", NUMPY_FORMS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "u1", "<f2"])
def test_layouts_and_byte_orders(axfold, form, order, dtype):
    file = SAVERS[form](VALUES.astype(dtype, order))
    assert axfold.arrays(file, "--stats", "sum", "--axis", 0)["x"]["sum"] == COLUMN_SUMS


@pytest.mark.parametrize("form", SAVERS)
def test_empty_and_zero_dimensional_arrays(axfold, form):
    empty = axfold.arrays(SAVERS[form](np.zeros((0, 3), np.float32)))["x"]
    assert (empty["shape"], empty["min"], empty["mean"], empty["nans"]) == ([0, 3], None, "NaN", 0)
    scalar = axfold.arrays(SAVERS[form](np.array(2.5)))["x"]
    assert (scalar["shape"], scalar["min"], scalar["mean"], scalar["std"]) == ([], 2.5, 2.5, 0)


def test_every_safetensors_type_in_one_file(axfold):
    names = [name for name in TYPES if name not in ("bool", "complex64", "complex128")]
    tensors = {name: (VALUES * 2**i).astype(name) for i, name in enumerate(FLOAT8S)}
    tensors |= {
        name: (VALUES + i).astype(name) for i, name in enumerate(names) if name not in tensors
    }
    expected = {name: x.astype(np.float64).sum(0).tolist() for name, x in tensors.items()}
    tensors |= {"bool": VALUES > 1, "complex64": np.complex64([[1 + 2j], [3]])}
    expected |= {"bool": [0, 2, 2], "complex64": [{"real": 4, "imag": 2}]}
    safetensors.numpy.save_file(tensors, "x.safetensors", metadata={"format": "np"})
    arrays = axfold.arrays("x.safetensors", "--stats", "sum", "--axis", 0)
    assert {array["type"]: array["sum"] for array in arrays.values()} == expected
    assert all(name == array["type"] for name, array in arrays.items())


def test_safetensors_in_any_order_and_past_a_packed_type(axfold):
    header = {
        "a": {"dtype": "F32", "shape": [2], "data_offsets": [3, 11]},
        "none": {"dtype": "F32", "shape": [0], "data_offsets": [3, 3]},
        "packed": {"dtype": "F4", "shape": [6], "data_offsets": [0, 3]},
    }
    data = b"\xff" * 3 + np.float32([5, 7]).tobytes()
    _, out, _ = axfold.run(write_safetensors("x.safetensors", header, data), "--json")
    arrays = {array["name"]: array for array in json.loads(out)["arrays"]}
    assert arrays["a"]["mean"] == 6
    assert "F4" in arrays["packed"]["note"]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("form", NUMPY_FORMS)
def test_each_field_of_records_is_an_array(axfold, form):
    dtype = [("label", "S3"), ("温度", ">f4"), ("at", [("xy", "i2", (2,))])]
    records = np.array([(b"a", 1.5, ([1, 2],)), (b"b", 2.5, ([3, 6],))], dtype)
    arrays = axfold.arrays(SAVERS[form](records))
    assert list(arrays) == ["x.label", "x.温度", "x.at.xy"]
    assert (arrays["x.label"]["type"], arrays["x.label"]["mean"]) == ("S3", None)
    assert arrays["x.温度"]["mean"] == 2
    assert (arrays["x.at.xy"]["shape"], arrays["x.at.xy"]["mean"]) == ([2, 2], 3)


def test_compressed_data_of_several_chunks(axfold):
    records = np.zeros(1_000_001, [("tag", "u1"), ("value", ">i8")])
    records["value"][::1000] = 3
    assert axfold.arrays(SAVERS["deflated"](records), "--stats", "sum")["x.value"]["sum"] == 3003


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(axfold, version):
    assert axfold.arrays(write("x.npy", npy_bytes(VALUES, version)))["x"]["mean"] == 3


@pytest.mark.parametrize("form", SAVERS)
def test_the_format_is_told_by_content(axfold, form):
    os.rename(SAVERS[form](VALUES), "x.bin")
    assert axfold.arrays("x.bin")["x"]["max"] == 8


def test_arrays_appended_to_a_npy_file_are_not_passed_over_in_silence(axfold):
    file = write("x.npy", npy_bytes(VALUES) * 2)
    assert f"x is followed by {len(npy_bytes(VALUES))} bytes" in axfold.output(file)


class MakesAFolderWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(axfold):
    objects = np.array([MakesAFolderWhenUnpickled()])
    for form in NUMPY_FORMS:
        assert "pickles, which are never loaded" in axfold.error(SAVERS[form](objects))
    assert "not a .npy" in axfold.error(write("x.npy", pickle.dumps(objects)))
    np.savez("mixed.npz", objects=objects, records=objects.astype([("a", object)]), x=VALUES)
    status, out, _ = axfold.run("mixed.npz", "--json")
    assert (status, [array["mean"] for array in json.loads(out)["arrays"]]) == (1, [None, None, 3])
    assert not os.path.exists("unpickled")


def test_numbers_that_are_skipped_fail_the_command(axfold):
    header = {
        "x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "skipped": {"dtype": "F8_E8M0", "shape": [1], "data_offsets": [1, 2]},
    }
    files = [write_safetensors("x.safetensors", header, b"\3\x7f")]
    dtypes = (np.longdouble, ml_dtypes.bfloat16, "m8[s]", [("a", np.clongdouble)])
    for skipped in (*(np.ones(2, dtype) for dtype in dtypes), np.ones((1,) * 33)):
        files.append(f"{len(files)}.npz")
        np.savez(files[-1], x=VALUES, skipped=skipped)
    for file in files:
        status, out, err = axfold.run(file, "--json")
        assert (status, [array["mean"] for array in json.loads(out)["arrays"]]) == (1, [3, None])
        assert err.startswith(f"axfold: {file}: skipped")
    np.savez("x.npz", x=VALUES, text=["a"], raw=[b"a"], dates=np.zeros(1, "M8[s]"))
    assert axfold.arrays("x.npz")["x"]["mean"] == 3


def test_other_members_of_an_archive_are_listed(axfold):
    file = write_zip("x.npz", {"notes.txt": "hello", "run/": "", "run/x.npy": npy_bytes(VALUES)})
    notes = {name: array["note"] for name, array in axfold.arrays(file).items()}
    assert notes == {"notes.txt": "is not a .npy member", "run/x": None}


@pytest.mark.parametrize("form", SAVERS)
def test_every_truncation_is_named(axfold, form):
    with open(SAVERS[form](VALUES), "rb") as file:
        whole = file.read()
    for length in range(1, len(whole)):
        assert "truncated" in axfold.error(write("cut", whole[:length])), length


@pytest.mark.parametrize("form", SAVERS)
def test_no_damaged_byte_gives_more_than_one_line(axfold, form):
    with open(SAVERS[form](VALUES), "rb") as file:
        whole = file.read()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        status, _, err = axfold.run(write("damaged", damaged))
        assert (status, err.count("\n")) in ((0, 0), (1, 1)), position


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_short_member_does_not_borrow_from_the_next(axfold, method):
    members = {"short.npy": npy_bytes(VALUES)[:-8], "next.npy": npy_bytes(VALUES)}
    assert "truncated: short" in axfold.error(write_zip("x.npz", members, method))


def test_a_compressed_members_checksum_is_checked(axfold):
    noise = np.random.default_rng(0).integers(0, 256, 100_000, np.uint8)
    with open(SAVERS["deflated"](noise), "rb") as file:
        damaged = bytearray(file.read())
    damaged[80_000] ^= 1
    assert "member x.npy is truncated or damaged" in axfold.error(write("x.npz", damaged))


@pytest.mark.parametrize("form", ["stored", "deflated"])
@pytest.mark.parametrize(("dtype", "spare"), [("<u4", 0), (">u4", 0), (">u4", 50_000)])
def test_a_flipped_data_byte_fails_the_checksum(axfold, form, dtype, spare):
    noise = np.random.default_rng(0).bytes(100_000)  # which deflating leaves as it is
    data = npy_bytes(np.frombuffer(noise, dtype)) + noise[:spare][::-1]
    method = zipfile.ZIP_STORED if form == "stored" else zipfile.ZIP_DEFLATED
    with open(write_zip("x.npz", {"x.npy": data}, method), "rb") as file:
        damaged = bytearray(file.read())
    damaged[80_000] ^= 1
    assert "checksum" in axfold.error(write("x.npz", damaged))


@pytest.mark.parametrize(
    ("member", "note"),
    [
        (npy_bytes(VALUES).replace(b"<i8", b"<f3"), "has a type that NumPy cannot read"),
        (npy_bytes(VALUES).replace(b"NUMPY\x01", b"NUMPY\x09"), "has .npy version 9.0"),
        (b"", "has a truncated or damaged .npy header"),
    ],
    ids=["type", "version", "empty"],
)
def test_a_member_that_cannot_be_read_fails_after_the_others_rows(axfold, member, note):
    file = write_zip("x.npz", {"odd.npy": member, "x.npy": npy_bytes(VALUES)})
    status, out, err = axfold.run(file, "--json")
    odd, x = json.loads(out)["arrays"]
    assert (status, odd["mean"], x["mean"]) == (1, None, 3)
    assert odd["note"].startswith(note)
    assert err == f"axfold: x.npz: odd {odd['note']}\n"
    assert note in axfold.error(write("odd.npy", member or b"\x93NUMPY"))


def test_an_archive_that_finder_made(axfold):
    file = write_zip("x.zip", {"x.npy": npy_bytes(VALUES), "__MACOSX/._x.npy": b"\0\5\26\7"})
    assert axfold.arrays(file)["x"]["mean"] == 3


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(("count", "prefix"), [(600, "field"), (600, "温度"), (4000, "field")])
def test_records_of_many_fields(axfold, count, prefix):
    records = np.arange(count, dtype="f4").view([(f"{prefix}{i}", "f4") for i in range(count)])
    arrays = axfold.arrays(SAVERS["npy"](records), "--stats", "max")
    assert [array["max"] for array in arrays.values()] == list(range(count))


def test_a_header_from_python_2(axfold, recwarn):
    file = write("x.npy", npy_bytes(VALUES).replace(b"(2, 3), }  ", b"(2L, 3L), }"))
    assert axfold.arrays(file)["x"]["mean"] == 3
    assert not recwarn


@pytest.mark.parametrize("shape", [(-1,), (-2, -3), (2**40, 2**40), (2**70, 0)])
def test_impossible_shapes(axfold, shape):
    with open("x.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(64))
    assert "damaged" in axfold.error("x.npy")


def test_overlapping_tensors(axfold):
    tensor = {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    file = write_safetensors("x.safetensors", {"a": tensor, "b": tensor}, bytes(8))
    assert "damaged .safetensors" in axfold.error(file)


def test_what_is_not_an_array_file(axfold):
    os.mkdir("folder")
    os.mkfifo("pipe")
    np.savez("nothing.npz")
    expected = {
        "missing.npy": "missing.npy: No such file",
        "folder": "is a directory",
        "pipe": "is a pipe",
        "nothing.npz": "holds no arrays",
        write("empty.npy", b""): "the file is empty",
        write("table.npy", b"a,b\r\n1,2\r\n"): r"not a .npy, .npz or .safetensors file",
        write("config.safetensors", b'{"dims":{"a": 1}}'): """it starts b'{"dims""",
        write_zip("model.pt", {"model/data.pkl": "."}): "holds model/data.pkl and no .npy member",
        SAVERS["npy"](np.array(["a"])): "x has type U1, which axfold does not reduce",
    }
    for file, message in expected.items():
        assert message in axfold.error(file)
