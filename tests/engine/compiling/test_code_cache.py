"""Compiled code on disk: damaged files, read-only folders, and several processes at once."""

import errno
import gc
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from types import SimpleNamespace

import filelock
import numba
import pytest

from annealtree.engine.compiling import code_cache, jit, second_process

SOURCE = """
from annealtree.engine.compiling.jit import call, entry, shared

@entry
def triple(x):
    return 3 * x

@shared
def double(x):
    return 2 * x

@entry
def through(address, x):
    return call(address, (x,))
"""
CALL = [sys.executable, "-B", "-c", "import kernels; print(kernels.triple(5))"]


class Install:
    """A module of kernels in a folder of its own, with a home folder and a log of compilations."""

    def __init__(self, root):
        self.root, self.cache, self.log = root, root / "__pycache__", root / "log"
        (root / "kernels.py").write_text(SOURCE)
        self.log.touch()

    def fresh(self):
        """Import the kernels as a new process would."""
        sys.modules.pop("kernels", None)
        code_cache._said.clear()
        return importlib.import_module("kernels")

    def compilations(self):
        """Return each compilation's kernel and process."""
        lines = self.log.read_text().splitlines()
        return [(line.partition("-")[0], int(line.split()[-1])) for line in lines]

    def start(self):
        pipe = subprocess.PIPE
        return subprocess.Popen(CALL, cwd=self.root, stdout=pipe, stderr=pipe, text=True)

    def hold_the_lock(self):
        file = code_cache.file_to_write(self.fresh().triple, (numba.int64,))
        return filelock.FileLock(f"{file}.lock")


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ANNEALTREE_COMPILE_LOG", str(tmp_path / "log"))
    yield Install(tmp_path)
    sys.modules.pop("kernels", None)


def flip_one_bit(stored):
    middle = len(stored) // 2
    return stored[:middle] + bytes([stored[middle] ^ 1]) + stored[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda stored: stored[:-100], lambda _: b"junk" * 99, flip_one_bit]
)
def test_a_damaged_file_is_compiled_again_and_replaced(install, damage):
    install.fresh().triple(1)
    [file] = install.cache.glob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert install.fresh().triple(5) == 15
    assert len(install.compilations()) == 2
    assert install.fresh().triple(5) == 15
    assert len(install.compilations()) == 2


def test_each_type_of_argument_has_its_own_file(install, capsys):
    assert install.fresh().triple(1) == 3
    assert install.fresh().triple(0.5) == 1.5
    assert "Later fits load it from disk" in capsys.readouterr().err
    kernels = install.fresh()
    jit.prepare(kernels.triple, 1)
    assert (kernels.triple(1), len(install.compilations())) == (3, 2)
    assert not capsys.readouterr().err
    assert gc.isenabled()


def test_each_part_of_the_package_announces_its_own_wait_once(monkeypatch, capsys):
    monkeypatch.setattr(code_cache, "_said", set())
    modules = "engine.splits.sweep search.anneal.moves search.steered.pooling search.steered.moves"
    for module in modules.split():
        code_cache.announce(f"annealtree.{module}", kept=True)
    first, second = capsys.readouterr().err.splitlines()
    assert "the search for this machine" in first and "under constraints" in second
    assert all(importlib.util.find_spec(f"annealtree.search.{part}") for part in code_cache._PARTS)


# A file in a folder's place stops even root, whom permissions do not.
def test_a_read_only_install_uses_the_home_folder(install):
    install.cache.touch()
    assert [install.fresh().triple(5) for _ in range(2)] == [15, 15]
    assert len(install.compilations()) == len(list(install.root.glob("home/**/*.nbc"))) == 1


def test_without_any_writable_folder_it_compiles_and_says_what_to_do(install, monkeypatch, capsys):
    install.cache.touch()
    (install.root / "home").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(install.cache / "chosen"))
    numba.config.reload_config()
    kernels = install.fresh()
    with jit.side_by_side():
        assert kernels.through(jit.address_of(kernels.double, 0), 4) == 8
    said = capsys.readouterr().err
    assert said.count("NUMBA_CACHE_DIR") == 1
    assert "Later fits" not in said


def test_code_is_loaded_from_a_folder_that_has_become_read_only(install, monkeypatch):
    install.fresh().triple(1)
    monkeypatch.setattr(code_cache, "_is_writable", lambda folder: False)
    assert (install.fresh().triple(5), len(install.compilations())) == (15, 1)


def test_a_folder_that_refuses_files_is_asked_only_once_as_on_windows(install, monkeypatch):
    """There `os.access` calls every folder writable, and `tempfile` tries 2**31 names."""
    refused, usual = [], os.open

    def refuse(path, *others, **named):
        if not os.fspath(path).startswith(str(install.cache)):
            return usual(path, *others, **named)
        refused.append(path)
        raise PermissionError

    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert install.fresh().triple(5) == 15
    assert len(refused) == len(list(install.root.glob("home/**/*.nbc"))) == 1


def test_kernels_in_a_zip_are_kept_until_their_source_changes(install, monkeypatch):
    archive = install.root / "kernels.zip"
    monkeypatch.syspath_prepend(archive)
    for factor, n_compiled in ((3, 1), (3, 1), (4, 2)):
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("kernels.py", SOURCE.replace("3 * x", f"{factor} * x"))
        sys.path_importer_cache.pop(str(archive), None)
        kernels = install.fresh()
        assert kernels.__file__ == str(archive / "kernels.py")
        assert (kernels.triple(5), len(install.compilations())) == (5 * factor, n_compiled)


def test_without_the_systems_locks_no_marker_of_a_dead_process_is_waited_for(
    install, monkeypatch, capsys
):
    def flock(*_):
        raise OSError(errno.ENOSYS, "This file system has no locks.")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(code_cache, "_PATIENCE", 0.1)
    monkeypatch.setattr(second_process, "_can_start_python", lambda: True)
    kernels = install.fresh()
    file = code_cache.file_to_write(kernels.double, (numba.int64,))
    for ending in (".lock", ".start.lock"):
        file.with_name(file.name + ending).write_text("12345\nanother-host\n")
    with jit.side_by_side():
        assert kernels.through(jit.address_of(kernels.double, 0), 4) == 8
    assert "waiting" not in capsys.readouterr().err


def test_a_failed_write_leaves_nothing_behind(install, capsys):
    kernels = install.fresh()
    code_cache.file_to_write(kernels.triple, (numba.int64,)).mkdir()
    assert kernels.triple(5) == 15
    assert "cannot be saved" in capsys.readouterr().err
    assert not list(install.cache.glob("*.tmp"))


def test_processes_that_start_together_compile_once(install):
    with install.hold_the_lock():
        processes = [install.start() for _ in range(3)]
        assert all("waiting" in process.stderr.readline() for process in processes)
    assert [process.communicate()[0] for process in processes] == ["15\n"] * 3
    assert len(install.compilations()) == 1


def test_ctrl_c_ends_the_wait(install):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with install.hold_the_lock():
        process = install.start()
        signal.signal(signal.SIGINT, usual)
        assert "waiting" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]


def test_a_lock_that_is_never_freed_only_delays(install, monkeypatch):
    monkeypatch.setattr(code_cache, "_PATIENCE", 0.1)
    with install.hold_the_lock():
        assert install.fresh().triple(5) == 15


def test_a_failed_compilation_frees_the_lock(install):
    kernels, signature = install.fresh(), (numba.types.none,)
    with pytest.raises(numba.TypingError):
        kernels.triple.compile(signature)
    with filelock.FileLock(
        f"{code_cache.file_to_write(kernels.triple, signature)}.lock", timeout=0
    ):
        assert gc.isenabled()


@pytest.mark.parametrize("second_fails", [False, True])
def test_a_shared_kernel_compiles_in_a_second_process(install, monkeypatch, second_fails):
    monkeypatch.setattr(second_process, "_can_start_python", lambda: True)
    if second_fails:
        monkeypatch.setattr(second_process, "_PROGRAM", "import sys; sys.stdin.buffer.read(); 1/0")
    kernels = install.fresh()
    with jit.side_by_side(), pytest.raises(RuntimeError, match="not compiled yet"):
        kernels.through(jit.address_of(kernels.double, 0), 4)
    assert kernels.through(jit.address_of(kernels.double, 0), 4) == 8
    [process] = [pid for name, pid in install.compilations() if name == "kernels.double"]
    assert (process == os.getpid()) == second_fails


def test_ctrl_c_stops_the_second_process(install, monkeypatch):
    monkeypatch.setattr(second_process, "_can_start_python", lambda: True)
    monkeypatch.setattr(second_process, "_PROGRAM", "import time; time.sleep(100)")
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), jit.side_by_side():
        assert jit.address_of(install.fresh().double, 0) == 0
        raise KeyboardInterrupt
    assert time.monotonic() - start < 50
