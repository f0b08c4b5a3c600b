"""A warm interpreter that forks one child for each trial. It takes requests on stdin and answers on stdout."""

from __future__ import annotations

import builtins
import contextlib
import faulthandler
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import sys
import threading
import traceback
import warnings
from typing import Any, Iterator, NoReturn

import torch

from . import (
    compat,
    compat_kernels,
    compat_native,
    compat_sizes,
    compat_toolchain,
    control,
    machine,
    merger,
    narrowing,
    observer,
    pages,
    sampling,
    settings,
    syntax,
    tracing,
    trial_checks,
    values,
)
from .names import Names
from .standby import Standby


@contextlib.contextmanager
def sparing_cuda() -> Iterator[None]:
    """Asking for a GPU initializes CUDA, which a forked child could not use after that. Some imports ask."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    try:
        yield
    finally:
        del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]


@functools.lru_cache(maxsize=None)
def has_gpu() -> bool:
    with sparing_cuda():
        return bool(torch.cuda.is_available())


def warm_up(backend: str) -> None:
    """Pays once for the imports and toolchain probes of a first compilation."""
    if not has_gpu():  # a compilation would initialize it
        with contextlib.suppress(Exception):
            # Nor may it need gradients: autograd refuses to run in a child once its threads have started.
            torch.compile(lambda x: (x @ x).erfinv() * 0.8125, backend=backend)(torch.ones(3, 3))
            torch.compile(lambda x: x[1:].t(), backend="eager", dynamic=True)(torch.ones(3, 4))  # loads more of SymPy
        compat.forget_compilations()
    elif backend == "inductor":
        with sparing_cuda():
            compat_native.import_inductor()
            compat_toolchain.hash_sources()
    with sparing_cuda():
        compat_native.import_latecomers()
    gc.freeze()
    with contextlib.suppress(OSError):
        pages.use_huge_pages()


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about idle threads that imports started
        pid = os.fork()
    # Each compilation takes tqdm's lock, which forked processes share by default. A child that was killed while it held
    # the lock would leave all later ones waiting.
    if pid == 0 and "tqdm.std" in sys.modules:
        sys.modules["tqdm.std"].tqdm.set_lock(threading.RLock())
    return pid


def survives_fork() -> bool:
    """Whether a child can use autograd and CUDA."""
    gpu = has_gpu()
    pid = fork()
    if pid == 0:
        try:
            torch.ones(1, requires_grad=True).sum().backward()
            os._exit(int(gpu and not compat_native.cuda_survives_fork()))
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def print_fixed_size(op: str, lines: list[Any]) -> None:
    frames = [f'torchtriage traced: File "{file}", line {line}, in {function}' for file, line, function, _ in lines]
    print(f"\ntorchtriage fixed by: {op}", *frames, sep="\n", flush=True)


def prepare(request: dict[str, Any]) -> None:
    os.setsid()
    os.chdir(request["folder"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(request["environment"])
    faulthandler.enable()
    # The same for all trials but repeated ones, and not the seed that a repro sets if it needs one.
    torch.manual_seed(1 + request["attempt"])
    sys.argv = ["repro.py"]
    control.install_in_trial()
    if "TORCHTRIAGE_CONTROL" in os.environ and not request.keys() & {"probe", "tool"}:
        compat.spare_higher_order_ops()
    if "TORCHTRIAGE_CHECK" in os.environ:
        trial_checks.install()
    if "fixed_sizes" in request:
        symbolic_shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
        compat_sizes.on_fixed_size(symbolic_shapes, print_fixed_size)
    if "libraries" in request:
        compat_toolchain.share_libraries(**request["libraries"])
    if "skip_kernels" in request:
        compat_kernels.skip()
    if "build_threads" in request:
        compat_kernels.build_at_once(request["build_threads"])
    if "sample_every" in request:
        sampling.on_signal(signal.SIGALRM, os.open(request["report"], os.O_RDWR | os.O_CREAT))
        signal.setitimer(signal.ITIMER_REAL, request["sample_every"], request["sample_every"])
    if "probe" in request:
        install_probe(request["probe"], request["report"])


def run_trial(request: dict[str, Any]) -> NoReturn:
    status = 1
    try:
        try:
            prepare(request)
        except Exception as error:
            # Or it would pass for a failure of the script.
            with open(request["fault"], "w", encoding="utf-8", errors="replace") as file:
                file.write(f"the agent could not set up a run: {error!r}")
            raise
        if request.get("tool") == "trace":
            tracing.run(request["report"])
        elif "tool" in request:
            run_tool(request)
        else:
            runpy.run_path(os.path.abspath("repro.py"), run_name="__main__")
        status = 0
    except SystemExit as exit_request:
        status = exit_request.code if isinstance(exit_request.code, int) else int(exit_request.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def run_tool(request: dict[str, Any]) -> None:
    with open("repro.py", encoding="utf-8") as file:
        text = file.read()
    pid = os.getpid()
    if request["tool"] == "merge":
        result: Any = merger.merge(json.loads(text))
    elif request["tool"] == "versions":
        result = machine.versions()
    elif request["tool"] == "parse":
        result = syntax.parse(text)
    elif request["tool"] == "narrow":
        result = narrowing.narrow(text, request["places"], request["last_call"])
    else:
        result = observer.observe(text, request["last_call"])
    if os.getpid() == pid:  # and not in a rank that the script forked
        with open(request["report"], "w") as file:
            json.dump(result, file)


def install_probe(probe: dict[str, Any], report_file: str) -> None:
    """Gives the program `_record(key, value)`, which describes the value on a line of the report."""
    store = values.Store(probe["folder"], probe["name"], probe["room"]) if probe["room"] else None
    report = os.open(report_file, os.O_WRONLY | os.O_CREAT)

    def record(key: int, value: Any) -> None:
        os.write(report, (json.dumps([key, values.describe_with_data(value, key, store)]) + "\n").encode())

    vars(builtins)["_record"] = record


def seconds_waited(pid: int) -> float:
    """For how long the process was ready to run while others had the cores. Not every kernel counts that."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0


def serve(answers: int) -> None:
    def answer(**fields: Any) -> None:
        with open(answers, "w", closefd=False) as stream:
            print(json.dumps(fields), file=stream)

    def end_group(pid: int) -> None:
        for kill in (os.killpg, os.kill):  # a child that was forked a moment ago has no group of its own yet
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)

    def become(request: dict[str, Any]) -> NoReturn:
        os.close(answers)
        run_trial(request)

    standby = Standby(fork, become)
    defaults = {key: statement for key, statement in settings.statements(Names()).items() if statement}
    children: dict[int, int] = {}
    unread = b""
    while True:
        standby.refill()
        if select.select([0], [], [], 0.005 if children or standby.count else None)[0]:
            received = os.read(0, 1 << 16)
            if not received:
                return
            *lines, unread = (unread + received).split(b"\n")
            for request in map(json.loads, lines):
                if "warm" in request:
                    if request["warm"]:
                        warm_up(request["warm"])
                    for statement in request["imports"]:
                        with contextlib.suppress(Exception):
                            exec(statement, {})
                    facts = {"settings": defaults, "torch": str(torch.__version__), "gpu": has_gpu()}
                    answer(ready=True, forks=survives_fork(), **facts)
                    continue
                if "kill" in request:
                    for pid in [pid for pid, number in children.items() if number == request["kill"]]:
                        end_group(pid)
                    continue
                if "standby" in request:
                    standby.keep(request["standby"], request["device"])
                    continue
                pid = (standby.hand_over(request) if "to_standby" in request else None) or fork()
                if pid == 0:
                    become(request)
                children[pid] = request["id"]
        for pid in list(children):
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                waited = seconds_waited(pid)
                end_group(pid)
                status = os.waitpid(pid, 0)[1]
                if os.WIFSIGNALED(status):
                    answer(id=children.pop(pid), signal=os.WTERMSIG(status), waited=waited)
                else:
                    answer(id=children.pop(pid), exit_code=os.WEXITSTATUS(status))


def main() -> None:
    answers = os.dup(1)
    os.dup2(2, 1)
    serve(answers)
