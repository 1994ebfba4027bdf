"""Kernels are kept on disk, and no state of the disk stops a run."""

import errno
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching

import markovia as mk
from markovia.engine.primitives import uncounted
from markovia.engine.primitives.compiler import callback, compiled


def double(x):
    return 2 * x


def is_compiled_anew():
    """Runs a fresh copy of a kernel, as a new process would."""
    kernel = compiled(double)
    assert kernel(21) == 42
    return not kernel.stats.cache_hits


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_each_signature_is_compiled_once(folder):
    assert [is_compiled_anew(), is_compiled_anew()] == [True, False]
    assert compiled(double)(0.25) == 0.5
    assert len(entries(folder)) == 2


def test_an_upgrade_that_changes_a_constant_in_another_folder_compiles_again(tmp_path):
    package = tmp_path / "markovia"
    shutil.copytree(Path(mk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import numpy; from markovia.emissions.gaussian.matrices import mean_shifts; "
        "print(mean_shifts(numpy.ones((1, 2, 5))).item())"
    )
    run = partial(subprocess.check_output, [sys.executable, "-c", script], cwd=tmp_path)
    assert float(run()) == 1
    with (package / "simplex.py").open("a") as source:
        source.write("FAINTEST = 2.0\n")  # the state's weight of 1 is now too faint to move it
    assert float(run()) == 0


def test_references_are_counted_unless_a_function_says_otherwise():
    def twin(x):
        return 2 * x

    twin.__module__ = "markovia.engine.kernels"
    assert compiled(twin).targetoptions["_nrt"]
    assert not uncounted.compiled(twin).targetoptions["_nrt"]


def test_a_callback_is_compiled_once(folder):
    copies = [callback.__wrapped__(double, numba.int64(numba.int64)) for _ in range(2)]
    assert [(copy.ctypes(21), copy.cache_hits) for copy in copies] == [(42, 0), (42, 1)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:500] + bytes(500) + content[1000:],
    ],
    ids=["empty", "cut", "a block of zeros"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    is_compiled_anew()
    (file,) = entries(folder)
    file.write_bytes(damage(file.read_bytes()))
    assert [is_compiled_anew(), is_compiled_anew()] == [True, False]


def test_a_full_disk(folder, monkeypatch):
    def fill(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert [is_compiled_anew(), is_compiled_anew()] == [True, True]
    assert entries(folder) == []


def test_a_read_only_cache_is_used(folder, monkeypatch):
    def refuse(locator):
        raise OSError(errno.EROFS, "Read-only file system")

    is_compiled_anew()
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert not is_compiled_anew()
    assert compiled(double)(0.25) == 0.5
    assert len(entries(folder)) == 1


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_compile_leaves_the_verbs_nothing_to_compile(tmp_path):
    code = """if True:
        import sys
        from markovia.cli.app import app
        from markovia.engine.primitives.cache import KernelCache
        quakes, model = sys.argv[1:]
        app(["compile", "poisson"], standalone_mode=False)
        KernelCache.load_overload = lambda cache, *_: sys.exit(f"it lacks {cache._function}")
        fit = ["fit", quakes, "--observed", "count:poisson", "-k", "3", "-o", model]
        for command in (fit, *([verb, model, quakes] for verb in ("decode", "forecast", "stream"))):
            assert not app(command, standalone_mode=False)
    """
    quakes = Path(__file__).parents[2] / "examples" / "earthquakes.csv"
    done = python("-c", code, quakes, tmp_path / "model.json")
    assert done.returncode == 0, done.stderr
    assert "Log-likelihood" in done.stdout


def test_without_vector_instructions():
    code = """if True:
        import markovia as mk, numpy as np
        model = mk.HMM([0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 2], [1, 1]))
        print(model.log_likelihood(np.sin(np.arange(3000))))
    """
    found = float(python("-c", code, NUMBA_CPU_NAME="generic").stdout)
    model = mk.HMM([0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 2], [1, 1]))
    assert found == pytest.approx(model.log_likelihood(np.sin(np.arange(3000))), rel=1e-12)


def test_with_the_compiler_switched_off(tmp_path):
    (tmp_path / "counts").write_text("1\n9\n2\n")
    command = "-m", "markovia", "fit", tmp_path / "counts", "--family", "poisson", "-k", "2"
    error = python(*command, NUMBA_DISABLE_JIT="1").stderr
    assert error.startswith("error: NUMBA_DISABLE_JIT is set")
    assert error.count("\n") == 1
