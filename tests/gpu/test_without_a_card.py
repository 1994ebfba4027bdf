"""What holds on any machine. Each test needs a process in which the simulator is off."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import markovia as mk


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
    with pytest.raises(ValueError, match=r"pip install 'numba-cuda\[cu12\]'"):
        mk.Sequences([[1, 2]]).to("cuda")


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is not installed")
def test_the_kernels_compile_for_a_card():
    done = run("-m", "tests.gpu.ptx")
    assert done.returncode == 0, done.stderr
