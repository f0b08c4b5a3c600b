"""Records the user's side of a compilation: the call that led to it, and the program that made the call."""

from __future__ import annotations

import collections
import inspect
import itertools
import multiprocessing
import os
import sys
import tokenize
import traceback
from typing import Any, Callable

import torch

from . import cells, compat, journal, settings
from .names import is_installed
from .recipes import Recipe

MAX_CALLS_OF_A_FUNCTION, MAX_PROGRAM_BYTES = 64, 16 << 20
RUNNERS = ("pytest", "__main__.py")
_recorded: collections.Counter[int] = collections.Counter()
_steps = itertools.count(1)
_modules_seen: tuple[int, list[str]] = (0, [])


def record_call(function: Any, args: Any, kwargs: Any, options: Callable[[Recipe], Any]) -> None:
    """`options` gives the arguments of torch.compile."""
    function = compat.uncompiled(function)
    _recorded[id(function)] += 1
    if _recorded[id(function)] <= MAX_CALLS_OF_A_FUNCTION:
        _write_call("call", function, args, kwargs, options)
    record_program()


def record_step(function: Any, args: Any, kwargs: Any, result: str, subject: tuple[Any, int, str] | None) -> int:
    """A call that is made as it stands, such as an export. A script calls what it returns `result`.

    `subject` is a value that an earlier step made, with that step's number and its result. Returns this one's number.
    """
    step = next(_steps)
    _recorded[id(function)] += 1
    if _recorded[id(function)] <= MAX_CALLS_OF_A_FUNCTION:
        fields = {"step": step, "result": result, "follows": subject[1] if subject else 0}
        _write_call("call", function, args, kwargs, None, subject, **fields)
    record_program()
    return step


def fields_of(recipe: Recipe, callee: str, arguments: list[str], options: Any) -> dict[str, Any]:
    return {
        "callee": callee,
        "arguments": arguments,
        "options": options,
        "settings": settings.statements(recipe),
        "contexts": settings.contexts(),
        "definitions": list(recipe.definitions.items()),
        "tensors": recipe.tensors,
    }


def _write_call(
    event: str,
    function: Any,
    args: Any,
    kwargs: Any,
    options: Callable[[Recipe], Any] | None,
    subject: tuple[Any, int, str] | None = None,
    **more: Any,
) -> None:
    log = journal.current()
    body = inspect.unwrap(getattr(function, "forward", function))
    code = getattr(body, "__code__", None)
    names = code.co_varnames[inspect.ismethod(body) : code.co_argcount] if code else ()
    if code and not is_installed(body.__module__):
        more["place"] = [code.co_filename, code.co_firstlineno, code.co_name]
    elif options is None:
        names = ("model", *names[1:])

    def write(event: str, recipe: Recipe) -> None:
        if subject:
            recipe.stand_for(subject[0], subject[2])
        with compat.unobserved():
            callee = recipe.named(function, "model")
            hints = itertools.chain(names, itertools.repeat("argument"))
            repeated = collections.Counter(id(argument) for argument in args if isinstance(argument, torch.Tensor))
            arguments = [
                recipe.bind(hint, argument) if repeated[id(argument)] > 1 else recipe.named(argument, hint)
                for argument, hint in zip(args, hints)
            ]
            arguments += [f"{key}={recipe.named(argument, key)}" for key, argument in kwargs.items()]
            fields = fields_of(recipe, callee, arguments, options(recipe) if options else None)
        log.write(event, call=log.calls, function=id(function), **fields, **more)

    write(event, whole := Recipe())
    if whole.has_configurable and event == "call":
        write("configured", Recipe(by_configuration=True))


def _file_of(name: str) -> str:
    module = sys.modules.get(name)
    fields = vars(module) if inspect.ismodule(module) else {}
    # Python takes __file__ from the main module once its script has ended.
    path = fields.get("__file__") or (name == "__main__" and getattr(fields.get("__loader__"), "path", None))
    return path if isinstance(path, str) and path.endswith(".py") else ""


def record_program() -> None:
    """The text of the user's modules, now: the program may go on to change its own files."""
    global _modules_seen
    main = _file_of("__main__")
    if not cells.scripts and (not main or "-packages" + os.sep in main or os.path.basename(main) in RUNNERS):
        _record_caller()
        return
    ours = ("torchtriage_agent", "sitecustomize", "__mp_main__")
    names = [name for name in list(sys.modules) if _file_of(name) and not name.startswith(ours)]
    local = [name for name in names if not is_installed(name)]
    if _modules_seen == (seen := (os.getpid(), [*local, *cells.scripts])):
        return
    _modules_seen = seen
    modules, room = {}, MAX_PROGRAM_BYTES
    for name in local:
        if os.path.isfile(_file_of(name)) and (room := room - os.path.getsize(_file_of(name))) > 0:
            with tokenize.open(_file_of(name)) as file:
                modules[name] = {"text": file.read(), "package": sys.modules[name].__package__ or ""}
    if cells.scripts:
        modules["__main__"] = {"text": cells.program(), "package": ""}
    argv = sys.argv[:1] if cells.scripts else sys.argv
    where = {"folder": os.getcwd(), "of_cells": bool(cells.scripts)}
    journal.current().write("program", modules=modules, argv=argv, **where, **_ranks())


def _ranks() -> dict[str, Any]:
    """A program that starts its ranks itself needs nobody else to."""
    distributed = torch.distributed
    if "RANK" not in os.environ or multiprocessing.parent_process():
        return {}
    if not distributed.is_available() or not distributed.is_initialized():
        return {"ranked": True}
    size, backend = distributed.get_world_size(), str(distributed.get_backend())
    return {"ranked": True, "rank": distributed.get_rank(), "ranks": size, "transport": backend}


def _record_caller() -> None:
    """Where a library is the program, as pytest is, the user's outermost function stands for it."""
    for frame, _ in reversed(list(traceback.walk_stack(None))):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if module == "__main__" or module.startswith("torchtriage_agent") or not os.path.isfile(code.co_filename):
            continue
        if "-packages" + os.sep in code.co_filename or is_installed(module):
            continue
        arguments = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
        owner = type(arguments[0]) if code.co_varnames[:1] == ("self",) else None
        function = getattr(owner, code.co_name, None) or frame.f_globals.get(code.co_name)
        if function is not None:
            bound = getattr(arguments[0], code.co_name) if owner else function
            _write_call("caller", bound, arguments[bool(owner) :], {}, None)
            return
