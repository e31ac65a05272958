"""fastrecover inside someone else's process."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest

import fastrecover as fr
import fastrecover_kernels
from fastrecover import parallel
from fastrecover_kernels import numba_internals

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and users")

JOB = """
import os, sys, numba, numpy as np, fastrecover as fr
X, y = fr.datasets.make_clusters(150_000, 3, 3, 0.5, seed=0)
def job(_=None, **options):
    result = fr.recover(X, y.take, fr.HullMargin(0.5), seed=0, **options)
    assert (result.labels == y).all()
    return result.queried.tolist()
"""


def python(*parts, **variables):
    code = "\n".join(map(textwrap.dedent, parts))
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    environment |= {"NUMBA_NUM_THREADS": "2", **variables}
    environment = {name: value for name, value in environment.items() if value is not None}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=600
    )
    if "No threading layer could be loaded" in done.stderr:
        pytest.skip("this threading layer is not installed")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@posix
@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_threads_and_forks_give_the_serial_answers_on_every_layer(layer):
    code = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        serial = job(n_jobs=1)
        assert job() == serial
        with ThreadPoolExecutor(4) as pool:
            others = pool.map(job, range(8))
            assert [job(), *others] == [serial] * 9
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(job, range(2)).get(120) == [serial] * 2
        assert job() == serial
        print(numba.threading_layer())
    """
    assert python(JOB, code, NUMBA_THREADING_LAYER=layer)[-1] == layer


@posix
def test_a_child_that_imports_it_after_the_host_has_used_numbas_threads():
    code = f"""
        import os, numba, numpy as np
        numba.njit(parallel=True)(lambda values: values.sum())(np.ones(9999))
        if not os.fork():
            exec({JOB!r})
            job()
            os._exit(0)
        print(os.wait()[1])
    """
    assert python(code) == ["0"]


def test_under_joblib():
    X, y = fr.datasets.make_clusters(150_000, 3, 3, 0.5, seed=0)
    expected = fr.recover(X, y.take, fr.HullMargin(0.5), seed=0)
    task = joblib.delayed(fr.recover)(X, y.take, fr.HullMargin(0.5), seed=0)
    for result in joblib.Parallel(2)([task, task]):
        assert result.answers == expected.answers
        assert (result.labels == y).all()


@pytest.mark.parametrize(
    ("options", "variables"),
    [("n_jobs=1", {}), ("", {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": None})],
)
def test_asked_for_one_thread_it_starts_none(options, variables):
    code = f"job({options}); print(fr.parallel._layer())"
    assert python(JOB, code, **variables) == ["None"]


def test_it_keeps_to_the_hosts_numba_thread_count():
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert parallel.thread_count() == 1
    finally:
        numba.set_num_threads(before)


def test_the_import_is_light_and_a_run_changes_no_global_setting():
    before = """
        import logging, multiprocessing, os, random, signal, sys, warnings
        import numba, numpy as np, scipy.linalg, scipy.spatial, threadpoolctl
        from numba.core import event
        def settings():
            return repr([
                dict(os.environ), np.geterr(), np.get_printoptions(), np.random.get_state(),
                random.getstate(), warnings.filters, logging.root.handlers, logging.root.level,
                signal.getsignal(signal.SIGINT), sys.getrecursionlimit(), numba.get_num_threads(),
                numba.config.THREADING_LAYER, multiprocessing.get_start_method(allow_none=True),
                [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
            ])
        numba.get_num_threads()
        first = settings()
        with event.install_recorder("numba:compile") as compiled:
            import fastrecover as fr
            fr.recover, fr.HullMargin, fr.MetricMargin, fr.Hull
        heavy = {"highspy", "matplotlib", "sklearn", "dask", "duckdb", "pandas", "tqdm", "click"}
        print(len(compiled.buffer), len(heavy & set(sys.modules)))
    """
    after = "job(); job(n_jobs=1); fr.recover(X[:999], y.take); print(settings() == first)"
    assert python(before, JOB, after) == ["0", "0", "True"]


def test_other_layouts_compile_nothing_new():
    X, y = fr.datasets.make_clusters(3000, 2, 3, 0.5, seed=0)
    X = np.round(X * 2**16)
    frozen = X.copy()
    frozen.flags.writeable = False
    fr.recover(X, y.take, fr.HullMargin(0.5), seed=0)
    with numba.core.event.install_recorder("numba:compiler_lock") as loaded:
        for form in (frozen, np.asfortranarray(X), X.repeat(2, axis=0)[::2], X.astype(int)):
            assert (fr.recover(form, y.take, fr.HullMargin(0.5), seed=0).labels == y).all()
    assert not loaded.buffer


@posix
def test_ctrl_c_is_heard_in_the_middle_of_a_long_sweep():
    code = """
        import os, signal, threading, time, numba, numpy as np
        from fastrecover import parallel
        from fastrecover_kernels.jit import ParallelKernel

        @ParallelKernel
        def slow(start, stop, done):
            for item in range(start, stop):
                for step in range(100_000):
                    done[item] = np.sin(done[item]) + 1

        def interrupt():
            while not done[0]:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        done = np.zeros(100_000)
        threading.Thread(target=interrupt).start()
        try:
            parallel.run(slow, len(done), 2e6, done)
        except KeyboardInterrupt:
            print(np.count_nonzero(done))
    """
    assert 0 < int(*python(code)) <= 2000


def test_a_run_goes_on_after_ctrl_c_inside_a_sweep(monkeypatch):
    X, y = fr.datasets.make_clusters(50_000, 2, 3, 0.5, seed=0)
    run, real, calls = fr.Recovery(X, fr.HullMargin(0.5), seed=0), parallel.run, []

    def interrupted(kernel, count, *arguments):
        if count > 10_000 and not calls:
            calls.append(real(kernel, count // 2, *arguments))
            raise KeyboardInterrupt
        real(kernel, count, *arguments)

    def answer():
        while len(rows := run.ask()):
            run.tell(rows, y[rows])

    monkeypatch.setattr(parallel, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        answer()
    answer()
    assert (run.result().labels == y).all()


@posix
def test_a_read_only_install_and_home_as_a_user_other_than_root():
    code = """
        import os, sys, numba, numpy as np, fastrecover as fr
        # The standard library may be out of that user's reach, so what is needed is loaded first.
        fr.recover, fr.Boxes, numba.njit(lambda values: values.sum())(np.ones(2))
        for name in [name for name in sys.modules if name.startswith("fastrecover")]:
            del sys.modules[name]
        if os.getuid() == 0:
            os.setuid(65534)
        sys.path.insert(0, os.environ["INSTALL"])
        os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = os.environ["INSTALL"]
        os.environ.pop("NUMBA_CACHE_DIR", None)
        numba.config.reload_config()
        import fastrecover as fr
        X = [[0], [1], [2], [8], [9]]
        result = fr.recover(X, lambda rows: rows > 2, fr.Boxes(), checks=0)
        print(fr.__file__, fr.validation.flag_nonfinite.block.stats.cache_path, *result.labels)
    """
    with tempfile.TemporaryDirectory() as folder:
        for package in (fr, fastrecover_kernels):
            source, skip = Path(package.__file__).parent, shutil.ignore_patterns("__pycache__")
            shutil.copytree(source, Path(folder, source.name), ignore=skip)
        for path in [*Path(folder).rglob("*"), Path(folder)]:
            path.chmod(0o555)
        file, *shown = python(code, INSTALL=folder)
    assert file.startswith(folder)
    assert shown == ["None", "False", "False", "False", "True", "True"]


@posix
def test_ctrl_c_while_a_kernel_returns_an_array_is_a_keyboard_interrupt():
    code = """
        import signal, numpy as np
        from fastrecover_kernels.rows import fingerprints
        X = np.zeros((4000, 2000))
        fingerprints(X)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for _ in range(10):
            try:
                signal.setitimer(signal.ITIMER_PROF, 0.002)
                while True:
                    fingerprints(X)
            except BaseException as error:
                print(type(error).__name__)
    """
    assert python(code) == ["KeyboardInterrupt"] * 10


@posix
def test_ctrl_c_as_threads_start_is_a_keyboard_interrupt_and_leaves_them_usable():
    code = """
        import signal, numpy as np
        from fastrecover import parallel
        from fastrecover_kernels.rows import RUN, flag_nonfinite
        arguments, seen = (flag_nonfinite, 2, 1e6, np.zeros(2 * RUN), np.zeros(2, bool)), set()
        parallel.run(*arguments)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-4, 1e-3, 600).tolist():
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(10_000):
                    parallel.run(*arguments)
            except BaseException as error:
                seen.add(type(error).__name__)
        print(*seen, parallel._driver.locked())
    """
    assert python(code) == ["KeyboardInterrupt", "False"]


@posix
def test_a_full_disk_under_the_cache_leaves_the_kernels_uncached(tmp_path):
    code = """
        import resource, numpy as np
        from fastrecover_kernels.convex.simplex import lane_buffer  # It calls another kernel.
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
        print(*lane_buffer(np.zeros(1), 3).shape)
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["3", "8"]
    assert not list(tmp_path.rglob("*.nbc"))


def test_without_the_jit_it_imports_and_then_says_why_it_cannot_run():
    code = """
        import fastrecover as fr
        try:
            fr.diameter([[0.0], [1.0]])
        except RuntimeError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT=1," in python(code, NUMBA_DISABLE_JIT="1")


def test_it_runs_on_a_numba_whose_private_parts_have_moved(tmp_path):
    code = """
        import sys, numba
        from numba.core.registry import CPUTarget
        numba.njit(lambda: 0)()
        del numba._dispatcher.compute_fingerprint
        sys.modules["numba.core.event"] = None
        options = CPUTarget.options
        CPUTarget.options = None
        import fastrecover as fr
        from fastrecover_kernels.numba_internals import compile_timer, hints
        CPUTarget.options = options
        with compile_timer() as seconds:
            print(fr.diameter([[0.0] * 9, [1.0] * 9]), seconds(), hints(callable_from_python=False))
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["3.0", "0", "{}"]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("codegen", "JITCodeLibrary"),
        ("compiler", "Compiler"),
        ("codegen.CPUCodeLibrary", "_optimize_final_module"),
        ("codegen.CPUCodeLibrary", "_finalize_final_module"),
        ("codegen.CodeLibrary", "_finalized"),
    ],
)
def test_it_runs_on_a_numba_that_has_renamed_what_it_subclasses(tmp_path, module, name):
    code = f"""
        import numba.core.codegen, numba.core.compiler, numpy as np
        numba.njit(lambda: 0)()
        owner = numba.core.{module}
        moved = owner.{name}
        del owner.{name}
        import fastrecover
        from fastrecover_kernels.numba_internals import hints
        from fastrecover_kernels.rows import fingerprints  # It calls an inlined step.
        owner.{name} = moved  # numba's own code still uses the old name.
        print("pipeline_class" in hints(callable_from_python=False))
        print(len(set(fingerprints(np.eye(3)))))
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["False", "3"]


def test_this_numba_knows_every_hint_and_reports_compiling():
    assert len(numba_internals.hints(callable_from_python=False)) == 5

    def ours():
        return 1

    ours.__module__, calls = "fastrecover_kernels.example", []
    noticed = numba_internals.on_compile(lambda: calls.append(1))
    with noticed, numba_internals.compile_timer() as seconds:
        assert numba.njit(ours)() + numba.njit(lambda: 2)() == 3
    assert calls == [1]
    assert seconds() > 0


def test_the_hosts_own_highs_solves_work_before_and_after_ours():
    code = """
        import threading, highspy, numpy as np, fastrecover as fr
        def ours():
            fr.FiniteClass([[1, 0], [0, 1], [1, 1]], k=2)
            hull = fr.Hull([[0.0], [1.0]], "highs")
            assert hull.level([[3.0]]).round(9) == 2 and hull.sample(2, seed=0).max() <= 1
        def hosts():
            solver = highspy.Highs()
            solver.silent()
            solver.setOptionValue("threads", 3)
            solver.addVar(0, 1)
            solver.run()
            print(solver.getModelStatus().name)
        ours(), hosts(), ours(), hosts()
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            thread.join(60)
        print(threading.active_count())
    """
    assert python(code) == ["kOptimal", "kOptimal", "1"]
