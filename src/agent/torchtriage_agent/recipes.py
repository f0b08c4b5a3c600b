"""Writes source that builds a call's function and arguments again. A tensor stands in it as `__torchtriage_N__`."""

from __future__ import annotations

import ast
import collections
import contextlib
import enum
import functools
import inspect
import keyword
import re
import sys
from types import ModuleType
from typing import Any

import torch

from . import compat, compat_objects, layers, subclasses, values
from .definitions import COMPILES, Globals, as_written, scope_of, tree_of, without_bodies
from .names import Names, Unnameable, is_installed
from .unparsing import unparse

MAX_VALUES, MAX_ITEMS = 50_000, 1000
CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList)
MODULE_FIELDS = frozenset(vars(torch.nn.Module())) | {"_compiled_call_impl", "_is_torch_compile"}


class Recipe(Names):
    def __init__(self, by_configuration: bool = False) -> None:
        """With `by_configuration`, a library's model is made anew by its constructor, and so loses most changes."""
        super().__init__()
        self.by_configuration, self.has_configurable = by_configuration, False
        self.tensors: list[dict[str, Any]] = []
        self.variables: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id stays its own
        self.taken = {"torch", "compiled", "out", "F", "math", "operator", "program", "package", "runner"}
        self.hint = "value"
        self.room = MAX_VALUES
        self.nesting: list[torch.nn.Module] = []  # the modules that are being written, outermost first

    def named(self, value: Any, hint: str) -> str:
        """Source for the value, or None where it cannot be built. The failure may well not need it."""
        self.hint = hint
        try:
            return self.of(value)
        except Exception:  # looking at one of the user's objects can run any code of theirs
            return "None"

    def of(self, value: Any) -> str:
        if id(value) in self.variables:
            return self.variables[id(value)][1]
        self.room -= 1
        sized = isinstance(value, (list, tuple, dict, set, frozenset, str, bytes, collections.deque))
        if self.room < 0 or (sized and len(value) > MAX_ITEMS):
            raise Unnameable("too much")
        if isinstance(value, torch.device):
            return f'torch.device("{value}")'
        if isinstance(value, collections.deque):
            return self._call(collections.deque, (list(value), value.maxlen), {})
        if isinstance(value, torch.optim.Optimizer):
            return self._optimizer(value)
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if compat_objects.maker_of(value):
            return super().of(value)
        if (inner := compat.uncompiled(value)) is not value:
            return self.of(inner)
        if isinstance(value, torch.nn.Module):
            self.nesting.append(value)
            try:
                return self._module(value)
            finally:
                self.nesting.pop()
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
        has_fields = hasattr(value, "__dict__") or getattr(type(value), "__slots__", None)
        return self._object(value) if has_fields else super().of(value)

    def _tensor(self, tensor: torch.Tensor) -> str:
        hint = self.hint
        described = values.describe_with_data(tensor, 0, None, floats=False, names=self)
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) and not subclasses.is_special(tensor):
            with contextlib.suppress(Unnameable):
                described["wrapper"] = f"{{grad}}.as_subclass({self.of(type(tensor))})"
        self.tensors.append(described)
        self.hint = hint
        return f"__torchtriage_{len(self.tensors) - 1}__"

    def _optimizer(self, optimizer: torch.optim.Optimizer) -> str:
        """A new one for the same module, without the state that its steps have gathered."""
        hint, tensors = self.hint, [tensor for group in optimizer.param_groups for tensor in group["params"]]
        ids = set(map(id, tensors))
        modules = [pair for pair in self.variables.values() if isinstance(pair[0], torch.nn.Module)]
        owner = next((name for module, name in modules if ids <= set(map(id, module.parameters()))), None)
        usual = inspect.signature(type(optimizer)).parameters
        unusual = [
            f"{k}={self.named(v, k)}" for k, v in optimizer.defaults.items() if k in usual and v != usual[k].default
        ]
        parameters = f"{owner}.parameters()" if owner else self.of(tensors)
        source = f"{self.of(type(optimizer))}({', '.join([parameters, *unusual])})"
        name = self._reserve(optimizer, hint)
        self._state(f"{name} = {source}")
        if any(tensor.grad is not None for tensor in tensors):
            self._state(f'for weight in {name}.param_groups[0]["params"]:\n    weight.grad = torch.ones_like(weight)')
        return name

    def stand_for(self, value: Any, name: str) -> None:
        """For a value that an earlier statement of the script has made."""
        self.variables[id(value)] = value, name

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
        if isinstance(value, torch.export.ExportedProgram):
            raise Unnameable("a program that was not exported in this process")
        if type(value).__module__.partition(".")[0] in ("logging", "threading", "multiprocessing", "_io", "_pytest"):
            raise Unnameable(type(value).__name__)
        name = self._blank(value, type(value))
        guarded = any("__setattr__" in vars(kind) for kind in type(value).__mro__[:-1])
        self._assign(name, dict(getattr(value, "__dict__", {})), directly=guarded)
        for slot in getattr(type(value), "__slots__", ()):
            if hasattr(value, slot) and not slot.startswith("__"):
                self._state(f"object.__setattr__({name}, {slot!r}, {self.named(getattr(value, slot), slot)})")
        if isinstance(value, dict):
            self._state(f"{name}.update({self.named(dict(value), name)})")
        return name

    def _module(self, module: torch.nn.Module) -> str:
        hint = self.hint
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            compat_objects.join_group(self, alone=True)
            self.hint = hint
            return f"torch.nn.parallel.DistributedDataParallel({self.of(module.module)})"
        kind, sharded = compat.unsharded_class(module)
        hooks = [] if sharded else compat.hooks_of(module)
        source, added = self._builtin_module(module, kind), {}
        if source is None and (source := self._configured(module)):
            added = layers.added_modules(module)
        # A constructor makes plain weights, which is also what fully_shard wants of every module below it.
        is_resharded = any(compat.unsharded_class(outer)[1] for outer in self.nesting)
        weights = () if is_resharded else module.named_parameters(recurse=False)
        special = {field: weight for field, weight in weights if subclasses.is_special(weight)}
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
        elif sharded or hooks or special or added or len(self.nesting) == 1:
            name = self._reserve(module, hint)
            self._state(f"{name} = {source}")
            self._assign(name, special)
            for path, child in added.items():
                owner, _, field = path.rpartition(".")
                self._state(f"{name}.get_submodule({owner!r}).add_module({field!r}, {self.named(child, field)})")
        else:
            return source
        for method, hook in hooks:
            if (function := self.named(hook, "hook")) != "None":
                self._state(f"{name}.{method}({function})")
        if sharded:
            compat_objects.join_group(self, alone=True)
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
        if composite := layers.constructor_call(module, kind):
            return self._call(kind, *composite) + self._placing(module)
        signature = inspect.signature(kind)
        try:
            call: Any = ast.parse(f"{maker}({module.extra_repr()})", mode="eval").body
            arguments = [ast.literal_eval(argument) for argument in call.args]
            given = signature.bind(*arguments, **{k.arg: ast.literal_eval(k.value) for k in call.keywords}).arguments
        except (SyntaxError, ValueError, TypeError):
            return None
        if any(True for _ in module.children()):
            return None
        for key, parameter in signature.parameters.items():  # a loss prints none of its arguments
            value = vars(module).get(key)
            if key not in given and type(value) in (bool, int, float, str) and value != parameter.default:
                call.keywords.append(ast.keyword(key, ast.Constant(value)))
        return unparse(call) + self._placing(module)

    def _configured(self, module: Any) -> str | None:
        keywords = layers.configuration(module)
        self.has_configurable |= keywords is not None
        if keywords is None or not self.by_configuration:
            return None
        return f"{self.of(type(module))}({self._call(type(module.config), (), keywords)}){self._placing(module)}"

    @staticmethod
    def _placing(module: Any) -> str:
        """The calls that give a new module the dtype, device and mode of this one."""
        source = ""
        for weight in list(module.parameters())[:1]:
            source += "" if weight.dtype == torch.float32 else f".to({weight.dtype})"
            source += "" if weight.device.type == "cpu" else f'.to("{weight.device.type}")'
            source += "" if weight.requires_grad else ".requires_grad_(False)"
        return source + ("" if module.training else ".eval()")

    def define(self, name: str, text: str) -> str:
        self.taken.add(name)
        return super().define(name, text)

    def _define(self, value: Any, operator_part: str = "") -> str:
        """Carries over one of the user's functions or classes, renamed if another module has taken its name."""
        value = value if isinstance(value, type) else as_written(value)
        if id(value) in self.variables:
            return self.variables[id(value)][1]
        tree = tree_of(value)
        name = self._reserve(value, "function" if isinstance(tree, ast.Lambda) else tree.name)
        scope = scope_of(value)
        if not isinstance(tree, ast.Lambda):
            registered = operator_part and not operator_part.endswith(".body")
            kept = [d for d in tree.decorator_list if not registered and not COMPILES.match(unparse(d))]
            tree.name, tree.decorator_list = name, kept
        # A default can name a variable of a function that has long returned.
        for default, given in zip(tree.args.defaults, value.__defaults__ or ()) if inspect.isfunction(value) else ():
            if isinstance(default, ast.Name):
                scope[default.id] = given
        rewriter = Globals(scope, self.bind, self.operator)
        # What the bodies need comes after the definition, since it may in turn need the definition.
        rewriter.visit(without_bodies(tree))
        self.definitions[name] = ""
        text = unparse(rewriter.visit(tree))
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
