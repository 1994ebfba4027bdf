"""What holds on any machine. Each test needs a process in which the simulator is off."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import markovia as mk

needs_the_extra = pytest.mark.skipif(
    not find_spec("numba_cuda"), reason="the cuda extra is not installed"
)


def run(*arguments, **variables):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0"} | variables
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    return subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)


def test_the_cpu_never_touches_cuda_and_a_missing_card_is_named():
    script = """
import sys, markovia as mk
mk.HMM([1], [[1]], mk.Poisson([2])).smooth([1, 2])
assert not {"numba.cuda", "cuda.bindings"} & sys.modules.keys()
mk.Sequences([[1, 2]]).to("cuda")
"""
    error = run("-c", script, CUDA_VISIBLE_DEVICES="").stderr.splitlines()[-1]
    assert error.startswith("ValueError: device 'cuda' needs")


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr("markovia.engine.cuda.find_spec", lambda name: None)
    with pytest.raises(ValueError, match="needs numba-cuda; install markovia's extra cuda13"):
        mk.Sequences([[1, 2]]).to("cuda")


@needs_the_extra
def test_a_numpy_that_cannot_compile_kernels_is_named(monkeypatch):
    monkeypatch.delattr(np, "row_stack")
    with pytest.raises(ValueError, match=r"needs a NumPy before 2\.5"):
        mk.Sequences([[1, 2]]).to("cuda")


@needs_the_extra
def test_the_kernels_compile_for_a_card_and_are_kept():
    for _ in range(2):
        done = run("-m", "tests.gpu.ptx")
        assert done.returncode == 0, done.stderr
    kernels = [line for line in done.stdout.splitlines() if "registers" in line]
    assert any("EXPECT, K = 3" in line for line in kernels)
    assert any("teams of 8" in line for line in kernels)
    assert all("; loaded in" in line for line in kernels), done.stdout
