"""Threads, forks, pickles, interrupts and awkward installs."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

import markovia as mk
from markovia.engine.primitives import compiler, functions
from markovia.engine.threads import spread, thread_count

MODEL = mk.HMM([0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 2], variances=[1, 1]))
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def learn(seed):
    return mk.baum_welch(MODEL, MODEL.sample(150_000, rng=seed)[0], max_iter=2).history.tolist()


def python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("MARKOVIA_THREADS", "2")


def test_several_threads_at_once():
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(learn, [0, 1, 2] * 4)) == [learn(0), learn(1), learn(2)] * 4


@posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_after_a_fork():
    expected = learn(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(learn, [0]).get(120) == expected


def test_pickle_and_joblib():
    data = mk.Sequences([MODEL.sample(100, rng=0)[0]])
    fit = mk.baum_welch(MODEL, data)
    assert pickle.loads(pickle.dumps(fit)).model.log_likelihood(data) == fit.model.log_likelihood(
        data
    )
    scores = joblib.Parallel(2)([joblib.delayed(fit.model.log_likelihood)(data)])
    assert scores == [fit.model.log_likelihood(data)]


@posix
def test_ctrl_c_stops_a_fit_that_would_never_end():
    learn(0)
    code = """if True:
        import markovia as mk, numpy as np, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Gaussian([0, 1], [1, 1]))
        x = model.sample(500_000, rng=0)[0]
        before = mk.baum_welch(model, x, max_iter=1).log_likelihood
        try:
            print("running", flush=True)
            mk.baum_welch(model, x, max_iter=10**9, tol=0)
        except KeyboardInterrupt:
            print(mk.baum_welch(model, x, max_iter=1).log_likelihood == before)
    """
    with python(code) as child:
        assert child.stdout.readline() == "running\n"
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.3)
        child.send_signal(signal.SIGINT)
        try:
            assert child.communicate(timeout=120)[0] == "True\n"
        finally:
            child.kill()


@posix
def test_ctrl_c_at_any_moment_leaves_the_threads_usable():
    code = """if True:
        import random, signal, threading
        from markovia.engine.threads import _pool, spread
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        for turn in range(3000):
            if turn < 300:  # so that threads are being started too
                _pool.cache_clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
                while True:
                    spread(lambda item: iter([None]), [0, 1], calls_python=turn % 2 == 1)
            except KeyboardInterrupt:
                pass
        meeting = threading.Barrier(2)
        spread(lambda item: iter([meeting.wait()]), [0, 1])
        print("met")
    """
    with python(code) as child:
        try:
            assert child.communicate(timeout=120)[0] == "met\n"
        finally:
            child.kill()


@pytest.mark.parametrize("culprit", [0, 1])
def test_an_error_on_one_thread_stops_the_others_in_mid_task(culprit):
    def task(item):
        if item == culprit:
            raise KeyboardInterrupt
        while True:
            yield

    with pytest.raises(KeyboardInterrupt):
        spread(task, [0, 1])


def test_a_bad_thread_count(monkeypatch):
    monkeypatch.setenv("MARKOVIA_THREADS", "many")
    with pytest.raises(ValueError, match="MARKOVIA_THREADS is 'many'"):
        learn(0)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "all"}, 8),
        ({"NUMBA_NUM_THREADS": "3", "OMP_NUM_THREADS": "64"}, 3),
        ({"MARKOVIA_THREADS": "16", "OMP_NUM_THREADS": "1"}, 16),
    ],
)
def test_other_libraries_limits_on_threads(monkeypatch, variables, expected):
    monkeypatch.setattr("markovia.engine.threads.cpu_count", lambda: 8)
    monkeypatch.setattr(os, "environ", variables)
    assert thread_count() == expected


def test_variants_never_share_a_cache_entry():
    source = functions.exp.py_func
    names = {
        compiler._copy(source, bound).__qualname__ for bound in ({}, {"LOG_2": 1.0}, {"LOG_2": 2.0})
    }
    assert len(names) == 3
