"""Watches torch.export and what is then done with its program: AOTInductor, ONNX, decomposing and saving.

Each step is recorded as a call that follows the one which made its first argument, and with the program's graph.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from types import ModuleType
from typing import Any, Callable, Iterator, NamedTuple

import torch

from . import compat, hooks, journal
from .journal import never_failing

Function = Callable[..., Any]


class Origin(NamedTuple):
    """How a program, a package or a loaded package came about."""

    step: int
    # What a repro calls it.
    name: str
    graph: int = 0
    # Gives the program of a package, or None once nobody else holds it and its weights.
    program: Callable[[], Any] = lambda: None


_of_objects: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
_of_files: dict[str, Origin] = {}
_current = threading.local()


def _origin_of(value: Any) -> Origin | None:
    if isinstance(value, (str, os.PathLike)):
        return _of_files.get(os.path.abspath(value))
    with contextlib.suppress(TypeError):
        return _of_objects.get(value)
    return None


def _remember(result: Any, origin: Origin) -> None:
    with contextlib.suppress(TypeError):
        if isinstance(result, (str, os.PathLike)):
            _of_files[os.path.abspath(result)] = origin
        else:
            _of_objects[result] = origin


@contextlib.contextmanager
def own_step(exporter: str = "") -> Iterator[None]:
    """These functions call each other, and only the program's own calls are steps."""
    _current.exporter, _current.graph = exporter, 0
    try:
        with compat.as_one_call():
            yield
    finally:
        vars(_current).clear()


def in_step() -> bool:
    return hasattr(_current, "exporter")


def _record_step(function: Any, args: Any, kwargs: Any, result: str) -> int:
    with never_failing("recording an export"):
        from . import calls

        subject = next(iter((*args, *kwargs.values())), None)
        origin = _origin_of(subject)
        return calls.record_step(function, args, kwargs, result, origin and (subject, origin.step, origin.name))
    return 0


def _record_graph(program: Any, exporter: str, keywords: dict[str, Any]) -> int:
    with never_failing("recording an exported graph"):
        from . import exported

        return exported.record_graph(program, exporter, keywords)
    return 0


def _watch_export(export: Function) -> Function:
    @functools.wraps(export)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if in_step():
            program = export(*args, **kwargs)
            if _current.exporter == "onnx" and not _current.graph:
                _begin_translating(program)
            return program
        hooks.count_call()
        step = _record_step(watched, args, kwargs, "program")
        with own_step():
            program = export(*args, **kwargs)
        _remember(program, Origin(step, "program"))
        return program

    return watched


def _watch_use(function: Function, exporter: str, result: str, keywords: tuple[str, ...] = ()) -> Function:
    """For a function that takes an exported program. Of its `keywords`, a repro of the graph needs these."""

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        program = next(iter((*args, *kwargs.values())), None)
        if in_step() or not isinstance(program, torch.export.ExportedProgram):
            return function(*args, **kwargs)
        # Where the files go is no part of the failure, and a repro must not write to the user's folders.
        given = {key: value for key, value in {**dict(zip(keywords, args[1:])), **kwargs}.items() if key in keywords}
        step = _record_step(watched, (program, "model.pt2") if exporter == "save" else (program,), given, result)
        number = _record_graph(program, exporter, given)
        with own_step():
            made = (hooks.watched(function, journal.COMPILING, number) if number else function)(*args, **kwargs)
        holder = (lambda: program) if hooks.CHECKING or hooks.ISOLATING else weakref.ref(program)
        _remember(made, Origin(step, result, number, holder))
        return made

    return watched


def _begin_translating(program: Any) -> None:
    _current.graph = _record_graph(program, "onnx", _current.keywords)
    with never_failing("recording an export"):
        journal.current().begin((journal.COMPILING, _current.graph))


def watch_torch(torch: ModuleType) -> None:
    export, kind = torch.export, torch.export.ExportedProgram
    export.export = _watch_export(export.export)
    export.save = _watch_use(export.save, "save", "")
    kind.run_decompositions = _watch_use(kind.run_decompositions, "decompose", "program", ("decomp_table",))


def watch_onnx(onnx: Any) -> None:
    export = onnx.export
    shaping = ("args", "kwargs", "model", "dynamic_shapes", "dynamic_axes", "input_names", "output_names")
    translating = ("opset_version", "optimize", "custom_translation_table")

    @functools.wraps(export)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if in_step():
            return export(*args, **kwargs)
        hooks.count_call()
        given = {key: value for key, value in kwargs.items() if key in (*shaping, *translating, "dynamo")}
        to_file = {"f": "model.onnx"} if len(args) > 2 or kwargs.get("f") is not None else {}
        _record_step(watched, args[:2], {**given, **to_file}, "")
        with own_step("onnx"):
            _current.keywords = {key: value for key, value in given.items() if key in translating}
            if args and isinstance(args[0], torch.export.ExportedProgram):
                _begin_translating(args[0])
            try:
                return export(*args, **kwargs)
            except Exception as error:
                with never_failing("recording a failure"):
                    hooks.record_failure(journal.COMPILING, _current.graph, error, ())
                raise
            finally:
                with never_failing("recording an export"):
                    journal.current().end((journal.COMPILING, _current.graph))

    onnx.export = watched


def _watch_runs(kind: Any) -> None:
    call, load = kind.__call__, kind.load_constants
    recorded: weakref.WeakSet[Any] = weakref.WeakSet()

    @functools.wraps(call)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        origin = _origin_of(self)
        from . import packages

        if origin is None or not origin.graph:
            # Within a compiled call it is Inductor's own way of running a graph.
            if hooks.CHECKING and not compat.in_call():
                packages.strangers.skip(packages.NO_PROGRAM)
            return call(self, *args, **kwargs)
        if self not in recorded:
            recorded.add(self)
            with never_failing("recording an export"):
                from . import calls

                calls.record_step(self, args, kwargs, "", (self, origin.step, origin.name))
        return packages.runs[origin.graph].run(
            functools.partial(call, self, *args, **kwargs), origin.program(), args, kwargs
        )

    @functools.wraps(kind.load_constants)
    def load_constants(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Its program no longer says what it should give.
        if origin := _origin_of(self):
            _remember(self, origin._replace(program=lambda: None))
        return load(self, *args, **kwargs)

    # A compiled function may call a package, and Dynamo must not trace the agent then.
    kind.__call__, kind.load_constants = torch.compiler.disable(watched), load_constants
    kind.is_watched_by_torchtriage = True


def watch_packaging(inductor: Any) -> None:
    if not hasattr(inductor, "aoti_load_package"):  # before 2.6
        return
    inductor.aoti_compile_and_package = _watch_use(
        inductor.aoti_compile_and_package, "aoti", "package", ("inductor_configs",)
    )
    load = inductor.aoti_load_package

    @functools.wraps(load)
    def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
        origin = None if in_step() else _origin_of(path)
        if origin is None or not origin.graph:
            runner = load(path, *args, **kwargs)
        else:
            step = _record_step(watched, (path, *args), kwargs, "runner")
            runner = hooks.watched(load, journal.COMPILING, origin.graph)(path, *args, **kwargs)
            _remember(runner, origin._replace(step=step, name="runner"))
        if not hasattr(type(runner), "is_watched_by_torchtriage"):
            _watch_runs(type(runner))
        return runner

    inductor.aoti_load_package = watched
