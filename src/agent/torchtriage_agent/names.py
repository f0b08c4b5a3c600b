"""Python source for the objects that a graph refers to, with the definitions that this source relies on."""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import inspect
import itertools
import math
import operator as operators
import os
import sys
import sysconfig
from types import ModuleType
from typing import Any

import torch

from . import compat, compat_objects
from .cells import source_of
from .syntax import tidy
from .unparsing import unparse

BUILTIN_OPERATORS = ("aten", "prims", "higher_order", "quantized", "mkldnn", "onednn", "mkl", "inductor")


class Unnameable(Exception):
    """No source text would recreate this object."""


@functools.lru_cache(maxsize=None)
def _public_functions() -> dict[int, str]:
    spaces = {
        "torch.": torch,
        "F.": torch.nn.functional,
        "torch.linalg.": torch.linalg,
        "torch.fft.": torch.fft,
        "torch.special.": torch.special,
        "operator.": operators,
        "math.": math,
        "": builtins,
    }
    found: dict[int, str] = {}
    for exact in (True, False):
        for prefix, space in spaces.items():
            for name, value in list(vars(space).items()):
                if inspect.isroutine(value) and (not exact or getattr(value, "__name__", "") == name):
                    found.setdefault(id(value), prefix + name)
    return found


def is_installed(module: str) -> bool:
    """Whether a module is a library, which a repro may import, rather than a part of the user's project."""
    loaded = sys.modules.get(module)
    if module == "__main__" or loaded is None:
        return False
    fields = getattr(loaded, "__dict__", {})
    path = fields.get("__file__") or next(iter(fields.get("__path__") or ()), None)
    in_library = path is None or "-packages" + os.sep in path or path.startswith(sysconfig.get_path("stdlib"))
    return in_library or module.partition(".")[0] == "torch"


class Names:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}  # in an order that can be run
        self.owners: dict[str, Any] = {}
        self.undecorated: set[str] = set()

    def of(self, value: Any) -> str:
        if type(value) is str and not {'"', "'"} & set(value):
            return f'"{repr(value)[1:-1]}"'
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if type(value) is complex:
            finite = math.isfinite(abs(value))
            return repr(value) if finite else f"complex({self.of(value.real)}, {self.of(value.imag)})"
        if value is Ellipsis:
            return "..."
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
            return str(value)
        if isinstance(value, torch.device):
            return f'"{value}"'
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self.of, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, (set, frozenset)):
            return "{" + ", ".join(sorted(map(self.of, value))) + "}" if value else "set()"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.of(k)}: {self.of(v)}" for k, v in value.items()) + "}"
        if maker := compat_objects.maker_of(value):
            return maker(value, self)
        if isinstance(value, enum.Enum):
            return f"{self.of(type(value))}.{value.name}"
        if isinstance(value, functools.partial):
            return self._call(functools.partial, (value.func, *value.args), value.keywords)
        if compat.is_custom_operator(value):
            return self.operator(compat.custom_operator_name(value))
        if compat.is_operator(value):
            return self.operator(compat.operator_name(value))
        if call := compat.as_call(value):
            return self._call(*call)
        return _public_functions().get(id(value)) or self._global(value)

    def import_from(self, module: str, name: str) -> str:
        return self.define(name, f"from {module} import {name}")

    def of_decorated(self, function: Any, layers: int) -> str:
        """What this many of a function's decorators made of it, counted from the innermost."""
        outer = max(len(ast.parse(source_of(function)).body[0].decorator_list) - layers, 0)  # type: ignore[attr-defined]
        if is_installed(function.__module__):
            return self.import_from(function.__module__, function.__name__) + ".fn" * outer
        name = self._define(function)
        if outer and name not in self.undecorated:
            self.undecorated.add(name)
            self.definitions[name] = self.definitions[name].split("\n", outer)[outer]
        return name

    def define(self, name: str, text: str) -> str:
        self.definitions[name] = text
        return name

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        arguments = [*map(self.of, args), *(f"{key}={self.of(value)}" for key, value in kwargs.items())]
        return f"{self.of(function)}({', '.join(arguments)})"

    def operator(self, name: str) -> str:
        space = name.partition(".")[0]
        if space.startswith("_c10d_functional"):
            compat_objects.join_group(self)
        if space in BUILTIN_OPERATORS or space.startswith("_c10d_functional"):
            return "torch.ops." + name
        parts = compat.custom_operator(name)
        if parts and not is_installed(parts["body"].__module__):
            names = {role: self._define(part, f"{name}.{role}") for role, part in parts.items()}
            body = names["body"]
            lines = [f"{body}.register_fake({names['fake']})"] if "fake" in names else []
            if "backward" in names:
                setup = names.get("setup_context")
                lines.append(f"{body}.register_autograd({names['backward']}, setup_context={setup})")
            self.definitions[f"{body}#registrations"] = "\n".join(lines)
            return body
        module = parts["body"].__module__ if parts else space
        if not is_installed(module):
            raise Unnameable(name)
        self.definitions["torch.ops." + space] = "import " + module
        return "torch.ops." + name

    def _global(self, value: Any) -> str:
        module, name = getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "")
        if name.startswith(("TensorBase.", "Tensor.")) and getattr(torch.Tensor, value.__name__, None) is value:
            return "torch.Tensor." + name.partition(".")[2]
        if not is_installed(module):
            return self._define(value)
        # The shortest path is the public one. A package may even hide the module, as torch.optim does.
        packages = itertools.accumulate(module.split("."), "{}.{}".format)
        for package, path in itertools.product(packages, (name, getattr(value, "__name__", ""))):
            first, *rest = path.split(".")
            found = getattr(sys.modules.get(package), "__dict__", {}).get(first)
            if functools.reduce(lambda owner, part: getattr(owner, part, None), rest, found) is value:
                if package != "torch" and not package.startswith(("torch._C", "torch.nn", "torch.optim", "builtins")):
                    self.definitions[package] = "import " + package
                return path if package == "builtins" else f"{package}.{path}"
        raise Unnameable(type(value).__name__)

    def _define(self, value: Any, operator_part: str = "") -> str:
        """Carries one of the user's functions or classes over, after everything that it refers to."""
        if operator_part and getattr(value, "__name__", "") == "<lambda>":
            from .definitions import tree_of

            self._bind_all(value, expression := tree_of(value))
            return unparse(expression)
        try:
            tree = ast.parse(source_of(value)).body[0]
        except (OSError, TypeError, SyntaxError) as error:
            raise Unnameable(type(value).__name__) from error
        if not isinstance(tree, (ast.FunctionDef, ast.ClassDef)) or tree.name != value.__name__:
            raise Unnameable(value.__name__)
        name = tree.name
        if operator_part and not operator_part.endswith(".body"):  # registered by a call instead, under its own name
            tree.decorator_list, name = [], operator_part.split(".", 1)[1].replace(".default", "").replace(".", "_")
            tree.name = name
        if name in self.owners:
            if self.owners[name] is not value and not operator_part:
                raise Unnameable(name)
            return name
        self.owners[name] = value
        try:
            self._bind_all(value, tree)
        except Unnameable:
            del self.owners[name]
            raise
        # Without its comments and docstrings, which may say anything.
        self.definitions[name] = tidy(unparse(tree)).strip()
        return name

    def _bind_all(self, value: Any, tree: ast.AST) -> None:
        """Defines the names that the syntax of a function or class reads from outside."""
        scope = dict(vars(sys.modules[value.__module__]))
        if inspect.isfunction(value):
            scope.update(inspect.getclosurevars(value).nonlocals)
        used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        local = {node.id for node in used if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        for other in sorted({node.id for node in used} & scope.keys() - local - self.owners.keys()):
            self._bind(other, scope[other])

    def _bind(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType):
            if not is_installed(value.__name__):
                raise Unnameable(value.__name__)
            self.definitions[name] = f"import {value.__name__}" + (f" as {name}" if value.__name__ != name else "")
        elif is_installed(module := getattr(value, "__module__", "")) and vars(sys.modules[module]).get(name) is value:
            self.definitions[name] = f"from {module} import {name}"
        elif (text := self.of(value)) != name:
            self.definitions[name] = f"{name} = {text}"
