"""Writes source that builds a call's function and arguments again. A tensor stands in it as `__tensor_N__`."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import keyword
import re
import sys
import textwrap
from types import ModuleType
from typing import Any

import torch

from . import compat, values
from .names import Names, Unnameable, is_installed

MAX_STATEMENTS, MAX_ITEMS = 20_000, 256
CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList)
MODULE_FIELDS = frozenset(vars(torch.nn.Module())) | {"_compiled_call_impl"}


@functools.lru_cache(maxsize=None)
def _source_of(definition: Any) -> str:
    return textwrap.dedent(inspect.getsource(definition))


def _tree_of(value: Any) -> Any:
    """The syntax of a class or function. A lambda is picked out of the lines around it."""
    try:
        text = _source_of(value if isinstance(value, type) else value.__code__)
        if value.__name__ != "<lambda>":
            return ast.parse(text).body[0]
    except (OSError, TypeError, SyntaxError, AttributeError) as error:
        raise Unnameable(type(value).__name__) from error
    found = []
    for start in (match.start() for match in re.finditer(r"\blambda\b", text)):
        for end in range(len(text), start, -1):
            with contextlib.suppress(SyntaxError):
                tree = ast.parse(text[start:end], mode="eval").body
                if isinstance(tree, ast.Lambda):
                    found.append(tree)
                    break
    code = value.__code__
    fitting = [tree for tree in found if tuple(a.arg for a in tree.args.args) == code.co_varnames[: code.co_argcount]]
    if not fitting:
        raise Unnameable("lambda")
    return fitting[0]


class Recipe(Names):
    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[dict[str, Any]] = []
        self.variables: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id stays its own
        self.taken = {"torch", "compiled", "out", "F", "math", "operator"}
        self.hint = "value"

    def named(self, value: Any, hint: str) -> str:
        """Source for the value, or None where it cannot be built. The failure may well not need it."""
        self.hint = hint
        try:
            return self.of(value)
        except (Unnameable, RecursionError):
            return "None"

    def of(self, value: Any) -> str:
        if id(value) in self.variables:
            return self.variables[id(value)][1]
        if len(self.definitions) > MAX_STATEMENTS or (type(value) in (list, tuple, dict) and len(value) > MAX_ITEMS):
            raise Unnameable("too much")
        if isinstance(value, torch.Tensor):
            self.tensors.append(values.describe_with_data(value, 0, None, floats=False))
            return f"__tensor_{len(self.tensors) - 1}__"
        if (inner := compat.uncompiled(value)) is not value:
            return self.of(inner)
        if isinstance(value, torch.nn.Module):
            return self._module(value)
        if inspect.ismethod(value):
            return f"{self.of(value.__self__)}.{value.__name__}"
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._call(type(value), value, {})
        if isinstance(value, (range, slice)):
            return repr(value)
        plain = isinstance(value, (type, ModuleType, enum.Enum, functools.partial, list, tuple)) or type(value) is dict
        if (
            plain
            or inspect.isroutine(value)
            or compat.is_operator(value)
            or compat.is_custom_operator(value)
            or compat.as_call(value)
        ):
            return super().of(value)
        return self._object(value) if hasattr(value, "__dict__") else super().of(value)

    def _reserve(self, value: Any, hint: str) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", hint)
        name, count = stem, 1
        while name in self.taken or keyword.iskeyword(name):
            count += 1
            name = f"{stem}{count}"
        self.taken.add(name)
        self.variables[id(value)] = value, name
        return name

    def _state(self, text: str) -> None:
        self.definitions[f"#{len(self.definitions)}"] = text

    def _blank(self, value: Any, kind: type) -> str:
        hint, maker = self.hint, self.of(kind)
        name = self._reserve(value, hint)
        self._state(f"{name} = {maker}.__new__({maker})")
        return name

    def _assign(self, name: str, fields: dict[str, Any], directly: bool = False) -> None:
        for field, item in fields.items():
            source = self.named(item, field.lstrip("_") or "value")
            plain = field.isidentifier() and not keyword.iskeyword(field) and not directly
            if source != "None" or item is None:
                self._state(f"{name}.{field} = {source}" if plain else f"vars({name})[{field!r}] = {source}")

    def _object(self, value: Any) -> str:
        if type(value).__module__.partition(".")[0] in ("logging", "threading", "multiprocessing", "_io", "_pytest"):
            raise Unnameable(type(value).__name__)
        name = self._blank(value, type(value))
        guarded = any("__setattr__" in vars(kind) for kind in type(value).__mro__[:-1])
        self._assign(name, dict(vars(value)), directly=guarded)
        if isinstance(value, dict):
            self._state(f"{name}.update({self.named(dict(value), name)})")
        return name

    def _module(self, module: torch.nn.Module) -> str:
        hint = self.hint
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            self._join_group()
            self.hint = hint
            return f"torch.nn.parallel.DistributedDataParallel({self.of(module.module)})"
        kind, sharded = compat.unsharded_class(module)
        source = self._builtin_module(module, kind)
        if source is None:
            self.hint = hint
            name = self._blank(module, kind)
            self._state(f"torch.nn.Module.__init__({name})")
            parameters, buffers, children = compat.members_of(module)
            fields = {field: item for field, item in vars(module).items() if field not in MODULE_FIELDS}
            self._assign(name, {**fields, **parameters, **children})
            for field, buffer in buffers.items():
                self._state(f"{name}.register_buffer({field!r}, {self.named(buffer, field)})")
            if not module.training:
                self._state(f"{name}.training = False")
        elif sharded:
            name = self._reserve(module, hint)
            self._state(f"{name} = {source}")
        else:
            return source
        if sharded:
            self._join_group()
            self._state(f"{self.of(compat.fully_shard())}({name})")
        return name

    def _builtin_module(self, module: Any, kind: type) -> str | None:
        """A call of the constructor, for a container or a layer of torch.nn that prints its own arguments."""
        maker, hint = "torch.nn." + kind.__name__, self.hint
        if getattr(torch.nn, kind.__name__, None) is not kind:
            return None
        if kind is torch.nn.ModuleDict:
            return f"{maker}({{{', '.join(f'{key!r}: {self.named(item, key)}' for key, item in module.items())}}})"
        if kind in CONTAINERS:
            items = ", ".join(self.named(item, hint) for item in module)
            return f"{maker}({items})" if kind is torch.nn.Sequential else f"{maker}([{items}])"
        source = f"{maker}({module.extra_repr()})"
        try:
            call: Any = ast.parse(source, mode="eval").body
            arguments = [ast.literal_eval(argument) for argument in call.args]
            inspect.signature(kind).bind(*arguments, **{k.arg: ast.literal_eval(k.value) for k in call.keywords})
        except (SyntaxError, ValueError, TypeError):
            return None
        if any(True for _ in module.children()):
            return None
        for weight in list(module.parameters())[:1]:
            source += "" if weight.dtype == torch.float32 else f".to({weight.dtype})"
            source += "" if weight.device.type == "cpu" else f'.to("{weight.device.type}")'
            source += "" if weight.requires_grad else ".requires_grad_(False)"
        return source + ("" if module.training else ".eval()")

    def _join_group(self) -> None:
        self.definitions["#group"] = (
            'torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)'
        )

    def _define(self, value: Any, operator_part: str = "") -> str:
        """Carries over one of the user's functions or classes, renamed if another module has taken its name."""
        value = value if isinstance(value, type) else inspect.unwrap(value)
        if id(value) in self.variables:
            return self.variables[id(value)][1]
        tree = _tree_of(value)
        name = self._reserve(value, "function" if isinstance(tree, ast.Lambda) else tree.name)
        scope = dict(getattr(value, "__globals__", None) or vars(sys.modules[value.__module__]))
        members = vars(value).values() if isinstance(value, type) else (value,)
        for function in filter(inspect.isfunction, members):
            with contextlib.suppress(ValueError):
                scope.update(inspect.getclosurevars(function).nonlocals)
        if not isinstance(tree, ast.Lambda):
            registered = operator_part and not operator_part.endswith(".body")
            tree.name = name
            tree.decorator_list = [d for d in tree.decorator_list if not registered and "compile" not in ast.dump(d)]
        text = ast.unparse(_Globals(self, scope, tree).visit(tree))
        self.definitions[name] = f"{name} = {text}" if isinstance(tree, ast.Lambda) else text
        return name

    def bind(self, name: str, value: Any) -> str:
        """Defines a global of the user's code. Returns the name that it has here."""
        if id(value) in self.variables:
            return self.variables[id(value)][1]
        if value is torch or value is torch.nn.functional:
            return "torch" if value is torch else "F"
        if isinstance(value, ModuleType):
            name = self._reserve(value, name)
            self.definitions[name] = f"import {value.__name__}" + (f" as {name}" if value.__name__ != name else "")
            return name
        module = getattr(value, "__module__", None)
        if isinstance(module, str) and is_installed(module) and vars(sys.modules[module]).get(name) is value:
            alias = self._reserve(value, name)
            self.definitions[alias] = f"from {module} import {name}" + (f" as {alias}" if alias != name else "")
            return alias
        source = self.named(value, name)
        if source.isidentifier() and source in self.taken:
            return source
        if self.definitions.get(name) != f"{name} = {source}":
            # Equal numbers and strings are one object, so only other values may be known by their identity.
            name = self._reserve(object() if isinstance(value, (int, float, str, tuple, type(None))) else value, name)
            self.definitions[name] = f"{name} = {source}"
        return name


class _Globals(ast.NodeTransformer):
    """Points the global names in a definition at the recipe's own, and `module.name` too for the user's modules."""

    def __init__(self, recipe: Recipe, scope: dict[str, Any], tree: Any) -> None:
        self.recipe, self.scope = recipe, scope
        inner = [node for node in ast.walk(tree) if node is not tree]
        local = {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in inner if isinstance(node, ast.arg)}
        self.local = local - {name for node in inner if isinstance(node, ast.Global) for name in node.names}

    def _users_module(self, node: ast.AST) -> ModuleType | None:
        found = None
        if isinstance(node, ast.Name) and node.id not in self.local:
            found = self.scope.get(node.id)
        elif isinstance(node, ast.Attribute):
            found = getattr(self._users_module(node.value), node.attr, None)
        return found if isinstance(found, ModuleType) and not is_installed(found.__name__) else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = self._users_module(node.value)
        if module is not None and hasattr(module, node.attr):
            return ast.Name(self.recipe.bind(node.attr, getattr(module, node.attr)), node.ctx)
        if match := re.fullmatch(r"torch\.ops\.(\w+\.\w+)", ast.unparse(node)):
            with contextlib.suppress(Unnameable):
                return ast.parse(self.recipe._operator(match[1]), mode="eval").body
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.scope and node.id not in self.local and not node.id.startswith("__"):
            node.id = self.recipe.bind(node.id, self.scope[node.id])
        return node
