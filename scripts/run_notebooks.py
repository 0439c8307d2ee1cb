"""Run the notebooks with this interpreter, and store their outputs in place."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from milptree.runtime.files import replacing

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "notebooks"
CELL_SECONDS = 900  # the first cell to solve may have to compile the kernels
LOCAL_FOLDERS = (ROOT, Path.home(), Path(sys.prefix), Path(tempfile.gettempdir()))
COMPILING = re.compile(r"(Compiling the search .*\n)+")
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(path: Path, quick: bool) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # One thread, so that the timings compare like with like.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["QUICK_NOTEBOOKS"] = "1" if quick else ""
    environment.pop("MPLBACKEND", None)  # any other than the kernel's own would lose the plots
    # With no folder to look in, "python3" can only mean the running interpreter.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        km=kernel,
        timeout=CELL_SECONDS,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    with tempfile.TemporaryDirectory() as sockets:
        if os.name == "posix":  # local sockets open no port, of which the kernel would warn
            kernel.transport, kernel.ip = "ipc", str(Path(sockets, "kernel"))
        client.execute(env=environment, cleanup_kc=True)
    notebook.metadata = nbformat.from_dict(METADATA)
    drop_compiling_notices(notebook)
    return notebook


def drop_compiling_notices(notebook: nbformat.NotebookNode) -> None:
    """They tell only what was in this machine's cache."""
    for cell in (each for each in notebook.cells if "outputs" in each):
        cell.outputs = [o for o in cell.outputs if not COMPILING.fullmatch(o.get("text", ""))]


def local_paths(notebook: nbformat.NotebookNode) -> Iterator[str]:
    """The lines of output that name a folder of this machine, as an uncaught warning does."""
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            forms = output.get("data", {})
            texts = [output.get("text", ""), *(forms[key] for key in forms if key != "image/png")]
            for line in "\n".join(map(str, texts)).splitlines():
                if any(f"{folder}{os.sep}" in line for folder in LOCAL_FOLDERS if folder.name):
                    yield line


def run(path: Path, quick: bool) -> bool:
    """Run one notebook, and say whether all went well. If not, its file stays as it was."""
    start = time.perf_counter()
    try:
        notebook = execute(path, quick)
    except CellExecutionError as error:
        print(f"{path.name}: FAILED\n{error}", file=sys.stderr)
        return False
    if line := next(local_paths(notebook), None):
        print(f"{path.name}: FAILED, as its output names a local path\n{line}", file=sys.stderr)
        return False
    if not quick:
        with replacing(path) as temporary:
            nbformat.write(notebook, temporary)
    print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--quick", action="store_true", help="use small sizes, and write nothing")
    arguments = parser.parse_args()
    paths = arguments.notebooks or sorted(FOLDER.glob("*.ipynb"))
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"there is no notebook {missing[0]}")
    # One at a time where the timings are kept.
    with ThreadPoolExecutor(2 if arguments.quick else 1) as pool:
        passed = list(pool.map(partial(run, quick=arguments.quick), paths))
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
