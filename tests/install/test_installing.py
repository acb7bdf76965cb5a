"""Each way to install axfold runs the README's examples, outside the checkout.

Run by ./dev packaging. The builds are real, but ccache gives them the objects of build/release
where they would compile the same text with the same flags.
"""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PIP = (sys.executable, "-m", "pip")
GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=false")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found, f"{page} has no {language} example"
    return found


def promised_output(example):
    """The comment of each line that prints."""
    lines = re.findall(r"^ *(?:print|std::cout).*  (?:#|//) (.*)", example, re.M)
    assert lines
    return lines


def source_files():
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return {name for name in listed.split("\0") if (ROOT / name).is_file()}


def commit_all(folder):
    run(*GIT, "init", "--initial-branch=main", cwd=folder)
    run(*GIT, "add", "--all", cwd=folder)
    run(*GIT, "commit", "--message=All", cwd=folder)
    return folder.as_uri()


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The URL of a repository of the working tree, with what is not yet committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in source_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return commit_all(folder)


@pytest.fixture(scope="session")
def object_cache(tmp_path_factory):
    """A copy, so that build/release is never given another build's lists of headers."""
    cache = shutil.copytree(ROOT / "build/ccache", tmp_path_factory.mktemp("cache") / "ccache")
    run("ccache", "--dir", cache, "--zero-stats", cwd=cache)
    yield cache
    print("\n" + run("ccache", "--dir", cache, "--show-stats", cwd=cache))


@pytest.fixture(autouse=True)
def strangers_environment(monkeypatch, object_cache):
    for name in ("PYTHONPATH", "CMAKE_ARGS", "CMAKE_BUILD_TYPE", "AXFOLD_NVRTC"):
        monkeypatch.delenv(name, raising=False)
    # pip would take the one that built Python, which the cache knows by another name.
    settings = (ROOT / "build/release/CMakeCache.txt").read_text()
    monkeypatch.setenv("CXX", re.search(r"(?m)^CMAKE_CXX_COMPILER:\w+=(.*)", settings)[1])
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", str(Path(__file__).with_name("cached")))
    monkeypatch.setenv("AXFOLD_OBJECT_CACHE", str(object_cache))
    # pip's isolated builds get the headers that build/release had.
    for name in ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"):
        monkeypatch.setenv(name, (ROOT / "requirements/test.txt").as_uri())


def check_python_package(requirement, nvrtc_version, folder):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    run(*PIP, "--python", python, "install", "--no-compile", requirement, cwd=folder)
    for example in (block for block in blocks("README.md", "python") if "torch" not in block):
        assert run(python, "-c", example, cwd=folder).splitlines() == promised_output(example)

    assert "usage: axfold" in run(folder / "venv/bin/axfold", "--help", cwd=folder)
    search = "from axfold import _nvrtc; print(*map(bytes.decode, _nvrtc.directories()), end='')"
    assert Path(run(python, "-c", search, cwd=folder), f"libnvrtc.so.{nvrtc_version}").is_file()


def check_cmake_project(cmake_lists, folder, *options):
    (folder / "CMakeLists.txt").write_text(cmake_lists)
    (folder / "main.cpp").touch()
    run("cmake", "-B", "build", *options, cwd=folder)
    for example in blocks("README.md", "cpp"):
        (folder / "main.cpp").write_text(example)
        run("cmake", "--build", "build", cwd=folder)
        assert run(folder / "build/app", cwd=folder).splitlines() == promised_output(example)


def test_wheel_from_sdist(tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", ".", ROOT, cwd=tmp_path)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    needed = {name for name in source_files() if re.match("(cmake|include|python|src)/", name)}
    assert packed == needed | {"CMakeLists.txt", "PKG-INFO", "README.md", "pyproject.toml"}

    run(*PIP, "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = {name for name in archive.namelist() if not re.search(r"dist-info/|/$", name)}
    package = {name.removeprefix("python/") for name in packed if name.startswith("python/axfold/")}
    (extension,) = files - package
    assert package < files
    assert re.fullmatch(r"axfold/_core\..*\.so", extension)

    check_python_package(f"{wheel}[cuda12]", 12, tmp_path)


def test_pip_from_git(tmp_path, repository):
    # Older pips take a URL after a name only if it has a host.
    url = repository.replace("file://", "git+file://localhost")
    check_python_package(f"axfold[cuda13] @ {url}", 13, tmp_path)


def test_find_package(tmp_path, repository):
    run("git", "clone", repository, "checkout", cwd=tmp_path)
    (commands,) = (block for block in blocks("docs/install.md", "sh") if "--install" in block)
    run("env", f"HOME={tmp_path}", "sh", "-ec", commands, cwd=tmp_path / "checkout")
    shutil.rmtree(tmp_path / "checkout")
    prefix = (tmp_path / ".local").rename(tmp_path / "moved")
    project, _ = blocks("docs/install.md", "cmake")
    check_cmake_project(project, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_fetch_content(tmp_path, repository):
    project, fetch = blocks("docs/install.md", "cmake")
    fetch = fetch.replace("file:///path/to/axfold", repository)
    check_cmake_project(re.sub(r"find_package.*", fetch, project), tmp_path)


def configure_without_highway(folder, mirror):
    hidden = ("-DCMAKE_FIND_ROOT_PATH=/nowhere", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    options = (*hidden, f"-DAXFOLD_HIGHWAY_REPOSITORY={mirror}")
    command = ("cmake", "-S", ROOT, "-B", "build", *options)
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_missing_highway_is_cloned_or_named(tmp_path):
    mirror = tmp_path / "mirror"
    refusal = configure_without_highway(tmp_path, mirror.as_uri())
    assert refusal.returncode != 0
    assert "libhwy-dev" in refusal.stderr

    shutil.copytree(ROOT / "build/release/src/cpu/highway", mirror)
    commit_all(mirror)
    run(*GIT, "tag", "1.2.0", cwd=mirror)
    assert configure_without_highway(tmp_path, mirror.as_uri()).returncode == 0
    assert (tmp_path / "build/src/cpu/highway/hwy").resolve().is_relative_to(tmp_path)
    run("cmake", "--build", "build", "--target", "axfold_simd_baseline_copiers", cwd=tmp_path)
