"""Follows the cells that IPython runs, in a notebook's kernel or at a terminal: their names, code and errors."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import json
import linecache
import os
import re
import sys
import textwrap
import traceback
from typing import Any, Callable

MAGIC = re.compile(r"(\s*)([\w.,() ]+= *)?get_ipython\(\)\.(\w+)\((.*)\)\s*$")
TIMERS = ("time", "timeit", "prun")
# The code of the cells that have run, as plain Python, by the names that their frames have.
scripts: dict[str, str] = {}
_failed: set[str] = set()
_notebook = ""


def _plain(line: str, transform: Callable[[str], str]) -> str:
    """A line of a cell as a script would have it. Timed code stays, on its own lines, and other magics go."""
    if not (magic := MAGIC.match(line)):
        return line
    indent, target, method, arguments = magic.groups("")
    with contextlib.suppress(SyntaxError, ValueError):
        name, options, *body = ast.literal_eval(arguments + ",")
        if name in TIMERS:
            code = body[0] if method == "run_cell_magic" else re.sub(r"^(-[nrp] ?\d+ +|--?[a-z][\w-]* +)+", "", options)
            lines = [_plain(one, transform) for one in transform(code).splitlines()]
            blank = len(body) + len(code) - len(code.lstrip("\n"))
            return "\n" * blank + textwrap.indent(target + "\n".join(lines), indent)
    return indent + target + ("None" if target else "pass")


def _cells_in(path: str) -> list[str]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
        return ["".join(cell["source"]).strip() for cell in json.load(file)["cells"]]
    return []


@functools.lru_cache(maxsize=None)
def _named_notebooks() -> dict[str, list[str]]:
    """No one tells a kernel which notebook it runs, but that is on the command line of what started it."""
    paths, parent = [os.environ.get("JPY_SESSION_NAME", "")], f"/proc/{os.getppid()}"
    with contextlib.suppress(OSError), open(parent + "/cmdline", "rb") as file:
        paths += [os.path.join(parent, "cwd", os.fsdecode(word)) for word in file.read().split(b"\0")]
    return {path: _cells_in(path) for path in paths if path.endswith(".ipynb")}


def _name_for(raw: str, number: int) -> str:
    global _notebook
    holders = [path for path, cells in _named_notebooks().items() if raw.strip() in cells]
    if holders and _notebook not in holders:
        _notebook = holders[0]
    name = f"{os.path.basename(_notebook)}:In[{number}]".lstrip(":")
    # A magic can run a cell within a cell, which has the same number.
    while name in scripts:
        name += "'"
    return name


def program() -> str:
    """The cells as one script, up to the one that is running. Those that failed and were got past are left out."""
    text = "\n".join(script for name, script in scripts.items() if name not in _failed)
    return "display = print\n" * ("display(" in text) + text


def source_of(definition: Any) -> str:
    """inspect finds a class through the file of its module, and a notebook's module has none."""
    if isinstance(definition, type) and definition.__module__ == "__main__":
        homes = {member.__code__.co_filename for member in vars(definition).values() if inspect.isfunction(member)}
        for name in reversed([*scripts, *(name for name in scripts if name in homes)]):
            with contextlib.suppress(SyntaxError):
                for node in ast.walk(ast.parse(scripts[name])):
                    if isinstance(node, ast.ClassDef) and node.name == definition.__name__:
                        first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                        return textwrap.dedent("\n".join(scripts[name].split("\n")[first - 1 : node.end_lineno]))
    return textwrap.dedent(inspect.getsource(definition))


def _record(error: BaseException | None) -> None:
    """Nothing is recorded until the cells have imported torch, which is not the agent's to do."""
    if error is None or isinstance(error, SystemExit) or not (journal := sys.modules.get("torchtriage_agent.journal")):
        return
    with journal.never_failing("recording a cell's error"):
        from . import calls

        calls.record_program()
        log, lines = journal.current(), traceback.format_exception(type(error), error, error.__traceback__)
        log.write("cell_failed", traceback="".join(lines), call=log.calls)


def _place_timed_code(tree: Any) -> str | None:
    """IPython compiles what %time times under a name that has no source. Returns the name of its cell instead."""
    frame = next((frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_filename in scripts), None)
    if frame is None or not isinstance(tree, ast.AST):
        return None
    name, lines = frame.f_code.co_filename, scripts[frame.f_code.co_filename].splitlines(keepends=True)
    blank = next((i for i, line in enumerate(lines[frame.f_lineno - 1 :]) if line.strip()), 0)
    ast.increment_lineno(tree, frame.f_lineno - 1 + blank)
    linecache.cache[name] = (len(scripts[name]), None, lines, name)
    return name


def install(module: Any) -> None:
    """A kernel names a cell after its process and a hash. That would tell the user nothing, and differ in a rerun."""
    shell_class, compiler_class = module.InteractiveShell, module.CachingCompiler
    cache, compile_it, show = compiler_class.cache, compiler_class.__call__, shell_class.showtraceback

    def caching(self: Any, transformed_code: str, number: int = 0, raw_code: str | None = None) -> Any:
        name = _name_for(raw_code or transformed_code, number)
        transform = sys.modules["IPython.core.inputtransformer2"].TransformerManager().transform_cell
        scripts[name] = "".join(_plain(line, transform) + "\n" for line in transformed_code.split("\n"))
        self.get_code_name = lambda *_: name
        try:
            return cache(self, transformed_code, number, raw_code)
        finally:
            del self.get_code_name

    def compiling(self: Any, source: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        name = _place_timed_code(source) if filename.startswith("<timed") else None
        return compile_it(self, source, name or filename, *args, **kwargs)

    def showing(self: Any, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> Any:
        _record((exc_tuple or sys.exc_info())[1])
        _failed.update(list(scripts)[-1:])
        return show(self, exc_tuple, *args, **kwargs)

    compiler_class.cache, compiler_class.__call__, shell_class.showtraceback = caching, compiling, showing
