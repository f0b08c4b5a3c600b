"""The target of `torchtriage run MODEL.pt2`: compiles an exported program, and runs the package in a C++ program."""

from __future__ import annotations

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import zipfile
from typing import Any, NoReturn, Sequence

import torch

from . import compat_native, exported, exports, hooks, journal, packages
from .shadows import Moment, Replay

DYNAMIC_SIZE = 8


def refuse(reason: str) -> NoReturn:
    journal.current().write("refused", reason=reason)
    sys.exit(2)


def run_package(runner: str, package: str, inputs: Sequence[Any], unsure: bool = False) -> list[Any]:
    """With `unsure`, the package checks that the inputs are what it was compiled for."""
    with tempfile.TemporaryDirectory() as folder:
        files = [os.path.join(folder, name) for name in ("inputs", "outputs", "error")]
        torch.save(tuple(value.detach() for value in inputs if torch.is_tensor(value)), files[0])
        environment = {**os.environ, "AOTI_RUNTIME_CHECK_INPUTS": "1" if unsure else "0"}
        done = subprocess.run([runner, package, *files], env=environment, stderr=subprocess.PIPE, check=False)
        errors = done.stderr.decode(errors="replace")
        if unfit := re.search(r"input_handles\[\d+\]: .*", errors):
            refuse(f"the inputs do not fit it: {unfit[0]}")
        sys.stderr.write(errors)
        if done.returncode < 0:  # dying of the same signal leaves the same record as a crash in this process
            os.kill(os.getpid(), signal.Signals(-done.returncode))
        if done.returncode != 0:
            with open(files[2], errors="replace") as file:
                raise RuntimeError(file.read())
        return list(torch.load(files[1], weights_only=False))


def inputs_in_wrapper(package: str) -> list[torch.Tensor]:
    """A package holds no example, but its source checks the dtype, sizes and device of each input."""
    with zipfile.ZipFile(package) as archive:
        source = "".join(
            archive.read(name).decode(errors="replace") for name in archive.namelist() if name.endswith(".cpp")
        )
        device = "cuda" if any(name.endswith(".cubin") for name in archive.namelist()) else "cpu"
    inputs = []
    for check in re.split(r"void check_input_\d+\(", source)[1:]:
        text = check.partition("\n}\n")[0]
        exact = {int(dim): int(size) for size, dim in re.findall(r"\((\d+) != \w+_size\[(\d+)\]", text)}
        least = {int(dim): int(size) for dim, size in re.findall(r"_size\[(\d+)\] < (\d+)", text)}
        most = {int(dim): int(size) for dim, size in re.findall(r"_size\[(\d+)\] > (\d+)", text)}
        dims = range(max([*exact, *least, *most], default=-1) + 1)
        sizes = [exact.get(d, min(max(least.get(d, 0), DYNAMIC_SIZE), most.get(d, sys.maxsize))) for d in dims]
        dtype = getattr(torch, re.findall(r"aoti_torch_dtype_(\w+)\(\)", text)[0])
        inputs.append((torch.randn if dtype.is_floating_point else torch.zeros)(sizes, dtype=dtype, device=device))
    if not inputs:
        refuse("the package does not say what inputs it takes. Save a tuple of them with torch.save, and pass --inputs")
    return inputs


def check_program(runner: str, model: str, given: Any) -> None:
    try:
        program = torch.export.load(model)
    except Exception as error:
        refuse(f"torch {torch.__version__} cannot load it as one exported program: {error!r}")
    if given is None and program.example_inputs is None:
        refuse("it holds no example inputs. Save a tuple of them with torch.save, and pass --inputs")
    if given is not None:
        keywords = given[-1] if given and isinstance(given[-1], dict) else None
        program.example_inputs = (tuple(given), {}) if keywords is None else (tuple(given[:-1]), keywords)
    try:
        arguments = compat_native.lifted_inputs(program, *program.example_inputs)
    except Exception as error:
        refuse(f"the inputs do not fit it: {error}")
    moment = Moment()
    Replay(arguments, moment).run(packages.eager_form(program), backward=False)
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        return
    number = exported.record_graph(program, "aoti", {}, weights=True)
    specs = program.graph_signature.input_specs
    inputs = [value for value, spec in zip(arguments, specs) if spec.kind.name == "USER_INPUT"]
    with tempfile.TemporaryDirectory() as folder:
        compile_it = hooks.watched(compat_native.compile_ahead_of_time, journal.COMPILING, number)
        with exports.own_step():
            package = compile_it(program, os.path.join(folder, "model.pt2"))
        got = hooks.watched(lambda *_: run_package(runner, package, inputs), journal.FORWARD, number)(*arguments)
    packages.PackageCheck(number, model).check(program, arguments, got)


def main() -> None:
    kind, runner, model, inputs = sys.argv[1:]
    log = journal.current()
    log.calls = 1
    log.note_status()
    try:
        given = torch.load(inputs, weights_only=True) if inputs else None
    except Exception as error:
        refuse(f"its --inputs cannot be loaded: {str(error).splitlines()[0]}")
    given = (given,) if torch.is_tensor(given) or isinstance(given, dict) else given
    with torch.no_grad():
        if kind == "program":
            check_program(runner, model, given)
        else:
            run = functools.partial(
                run_package, runner, model, inputs_in_wrapper(model) if given is None else given, True
            )
            hooks.watched(run, journal.FORWARD, 0)()
