"""Records the user's side of a compilation: the call that led to it, and the program that made the call."""

from __future__ import annotations

import collections
import inspect
import itertools
import os
import sys
import tokenize
import traceback
from typing import Any, Callable

import torch

from . import compat, journal, settings
from .names import is_installed
from .recipes import Recipe

MAX_CALLS_OF_A_FUNCTION, MAX_PROGRAM_BYTES = 64, 16 << 20
_recorded: collections.Counter[int] = collections.Counter()
_modules_seen: tuple[int, list[str]] = (0, [])


def record_call(function: Any, args: Any, kwargs: Any, options: Callable[[Recipe], Any] | None) -> None:
    """With `options`, for the arguments of torch.compile, it is a compiled call. Without, it is made as it stands."""
    function = compat.uncompiled(function)
    _recorded[id(function)] += 1
    if _recorded[id(function)] <= MAX_CALLS_OF_A_FUNCTION:
        _write_call("call", function, args, kwargs, options)
    record_program()


def _write_call(event: str, function: Any, args: Any, kwargs: Any, options: Callable[[Recipe], Any] | None) -> None:
    log, recipe = journal.current(), Recipe()
    body = inspect.unwrap(getattr(function, "forward", function))
    code = getattr(body, "__code__", None)
    names = code.co_varnames[inspect.ismethod(body) : code.co_argcount] if code else ()
    with compat.unobserved():
        callee = recipe.named(function, "model")
        hints = itertools.chain(names, itertools.repeat("argument"))
        repeated = collections.Counter(id(argument) for argument in args if isinstance(argument, torch.Tensor))
        arguments = [
            recipe.bind(hint, argument) if repeated[id(argument)] > 1 else recipe.named(argument, hint)
            for argument, hint in zip(args, hints)
        ]
        arguments += [f"{key}={recipe.named(argument, key)}" for key, argument in kwargs.items()]
        fields = {"options": options(recipe) if options else None, "settings": settings.statements(recipe)}
    log.write(
        event,
        call=log.calls,
        function=id(function),
        place=[code.co_filename, code.co_firstlineno, code.co_name]
        if code and not is_installed(body.__module__)
        else None,
        callee=callee,
        arguments=arguments,
        contexts=settings.contexts(),
        definitions=list(recipe.definitions.items()),
        tensors=recipe.tensors,
        **fields,
    )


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
    if not main or "-packages" + os.sep in main or os.path.basename(main) in ("pytest", "__main__.py"):
        _record_caller()
        return
    ours = ("torchtriage_agent", "sitecustomize", "__mp_main__")
    names = [name for name in list(sys.modules) if _file_of(name) and not name.startswith(ours)]
    local = [name for name in names if not is_installed(name)]
    if _modules_seen == (os.getpid(), local):
        return
    _modules_seen = os.getpid(), local
    modules, room = {}, MAX_PROGRAM_BYTES
    for name in local:
        if os.path.isfile(_file_of(name)) and (room := room - os.path.getsize(_file_of(name))) > 0:
            with tokenize.open(_file_of(name)) as file:
                modules[name] = {"text": file.read(), "package": sys.modules[name].__package__ or ""}
    journal.current().write("program", modules=modules, argv=sys.argv, folder=os.getcwd(), ranked="RANK" in os.environ)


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
