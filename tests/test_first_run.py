"""A fresh process imports only what it needs, and can be stopped while it compiles."""

import json
import os
import signal
import subprocess
import sys
import threading

import numba
import pytest

from milptree.runtime.deadline import interrupted_when
from milptree.solvers.simd import jit
from tests.cli.commands import as_json

REPORT_IMPORTS = """
import sys
from milptree.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def fresh(*arguments):
    """Return a command's JSON, and the modules that it loaded."""
    command = [sys.executable, "-c", REPORT_IMPORTS, *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout), set(done.stderr.split())


def test_the_example_needs_no_kernels_and_gets_the_tree_that_they_find():
    result, modules = fresh("solve")
    assert "pandas" in modules
    assert "numba" not in modules
    assert result["status"] == "optimal"
    by_kernels = as_json("solve", "--log")
    assert (result["tree"], result["lower_bound"]) == (
        by_kernels["tree"],
        by_kernels["lower_bound"],
    )


SMALL_FIT = """
import sys, numpy, milptree
X = numpy.random.default_rng(0).integers(0, 2, (200, int(sys.argv[1])))
milptree.solve(milptree.build_problem(X, X[:, :3].sum(axis=1) % 2))
print("numba" in sys.modules)
"""


@pytest.mark.parametrize(("n_columns", "loads"), [(5, "False"), (90, "True")])
def test_a_program_loads_the_kernels_for_all_but_the_smallest_search(n_columns, loads):
    command = [sys.executable, "-c", SMALL_FIT, str(n_columns)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == loads


def test_a_command_that_guesses_nothing_imports_no_library_for_that():
    result, modules = fresh("solve", "--thresholds=quantile")
    assert result["status"] == "optimal"
    assert not modules & {"numba", "sklearn", "scipy"}


def test_the_example_on_cp_sat_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert fresh("solve", "--backend=cpsat")[0]["status"] == "optimal"
    assert not list(tmp_path.rglob("*.nbc"))


def test_cached_kernels_load_without_the_compiler():
    as_json("solve", "--depth=4", "--thresholds=quantile")
    result, modules = fresh("solve", "--depth=4", "--thresholds=quantile")
    assert result["status"] == "optimal"
    assert "numba" in modules
    assert not modules & {"numba.np.linalg", "sklearn"}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_while_compiling_gives_a_tree_and_compiles_no_further(tmp_path):
    command = [sys.executable, "-m", "milptree", "solve", "--depth=4", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        next(line for line in process.stderr if line.startswith("Compiling"))
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert process.returncode == 130
    assert (result["status"], result["stop_reason"]) == ("feasible", "interrupted")
    assert not list(tmp_path.rglob("*scan_chains*"))


def test_an_interrupted_kernel_returns_before_the_compiler_does_and_compiles_later():
    is_held, may_go_on, announced = threading.Event(), threading.Event(), []

    def double(_): ...

    @numba.extending.overload(double)
    def compile_double(value):
        is_held.set()
        may_go_on.wait(60)
        return lambda value: 2 * value

    scope = {"double": double}
    exec("def call(value): return double(value)", scope)
    call = jit.kernel(scope["call"])
    with jit.watching_compilation(announced.append):
        with interrupted_when(is_held.is_set), pytest.raises(jit.CompilationInterrupted):
            call(21)
        assert announced == [True, False]
        assert not call.signatures
        may_go_on.set()
        assert call(21) == 42


def test_other_users_of_numba_are_left_alone():
    jit.kernel(lambda: None)
    assert numba.core.errors.ColorShell.__module__ == "numba.core.errors"


def test_each_wait_is_logged_once_and_says_whether_it_will_recur(caplog):
    scope = {}
    exec("def first(): return 1\ndef second(): return 2", scope)  # with no file, so no cache
    with jit.watching_compilation(lambda _: None):
        assert jit.kernel(scope["first"])() + jit.kernel(scope["second"])() == 3
    (message,) = caplog.messages
    assert "NUMBA_CACHE_DIR" in message
    assert "later runs" not in message


def test_an_error_of_the_compiler_reaches_the_caller():
    scope = {}
    exec("def call(value): return value.no_such_thing", scope)
    with pytest.raises(numba.TypingError, match="no_such_thing"):
        jit.kernel(scope["call"])(1)
