"""The private interfaces of PyTorch that C++ repros and saved models need, for releases from 2.4 on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from typing import Any, Callable, Iterator

import torch

from . import compat, compat_checks

Function = Callable[..., Any]


def identity(tensor: torch.Tensor) -> int:
    """The same for all Python objects that stand for one tensor."""
    return int(tensor._cdata)


def tolerances(expected: Any, options: dict[str, Any]) -> tuple[float, float]:
    if options.get("rtol") is not None:
        return options["rtol"], options["atol"]
    comparison = importlib.import_module("torch.testing._comparison")
    return comparison.default_tolerances(expected if torch.is_tensor(expected) else torch.float64)


def describe_call(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """An op by its schema, with a value for each argument."""
    schema, described = func._schema, []
    namespace, name = schema.name.split("::")
    for index, argument in enumerate(schema.arguments):
        default = argument.default_value
        value = args[index] if index < len(args) else kwargs.get(argument.name, default)
        symbolic = re.search(rf"SymInt\[\d*\]\?? {argument.name}\b", str(schema))
        given = index < len(args) or argument.name in kwargs
        described.append(
            {
                "name": argument.name,
                "type": str(argument.real_type).replace("[int]", "[SymInt]" if symbolic else "[int]"),
                "value": value,
                "default": argument.has_default_value()
                and (not given or (type(value) is type(default) and value == default)),
                "keyword": argument.kwarg_only,
                "writes": bool(argument.alias_info and argument.alias_info.is_write),
            }
        )
    return {
        "namespace": namespace,
        "name": name,
        "overload": schema.overload_name,
        "method": hasattr(torch.Tensor, name) and not hasattr(torch._C._VariableFunctions, name),
        "random": torch.Tag.nondeterministic_seeded in func.tags,
        "args": described,
    }


@contextlib.contextmanager
def on_ops(hook: Function) -> Iterator[None]:
    """Passes each ATen call through `hook`, eager or made by compiled code. Dynamo compiles nothing under a dispatch
    mode, so the mode is left for a compiled call, and entered again for its graphs."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):
        supports_higher_order_operators = True

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            compiling = torch._guards.TracingContext.try_get() is not None
            if compiling or not isinstance(func, torch._ops.OpOverload):
                return func(*args, **(kwargs or {}))
            return hook(func, args, kwargs or {})

    mode = Mode()

    def call_without_mode(function: Function, compiled: Function, args: Any, kwargs: Any) -> Any:
        if not torch._C._len_torch_dispatch_stack():
            return compiled(*args, **kwargs)
        mode.__exit__(None, None, None)
        try:
            return compiled(*args, **kwargs)
        finally:
            mode.__enter__()

    def compile_graph(original: Function, *arguments: Any) -> Function:
        compiled = original(*arguments)

        def traced(*args: Any) -> Any:
            with mode:
                return compiled(*args)

        return compat.standing_for(compiled, traced)

    compat_checks.around_outermost_calls(compat.eval_frame(), call_without_mode)
    compat.around_backend(importlib.import_module("torch._dynamo.output_graph"), compile_graph)
    # Generated code allocates through these, past the dispatcher.
    for device in ("cpu", "cuda"):
        setattr(torch._C._dynamo.guards, "_empty_strided_" + device, functools.partial(_allocate, device))
    with mode:
        yield


def _allocate(device: str, sizes: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def on_kernels(launch: Function, define: Callable[[str, str], None]) -> None:
    """`launch` gets a function that runs a kernel, its arguments and a description. `define` gets a Triton kernel
    before it is compiled. Kernels must be compiled in this process."""
    compiler = importlib.import_module("torch._inductor.async_compile").AsyncCompile
    bind, triton = compiler.cpp_pybinding, compiler.triton
    sources: dict[int, str] = {}

    def cpp_pybinding(self: Any, types: list[str], source: str) -> Function:
        kernel = bind(self, types, source)

        def call(*args: Any) -> Any:
            name = next((name for name, value in sys._getframe(1).f_globals.items() if value is call), "kernel")
            return launch(lambda: kernel(*args), args, {"name": name, "source": source, "types": types})

        return call

    def define_triton(self: Any, name: str, source: str, *args: Any, **kwargs: Any) -> Any:
        define(name, source)
        kernel = triton(self, name, source, *args, **kwargs)
        sources[id(kernel)] = source
        return kernel

    tuner = importlib.import_module("torch._inductor.runtime.triton_heuristics").CachingAutotuner
    run = tuner.run

    def run_triton(self: Any, *args: Any, **kwargs: Any) -> Any:
        del self.launchers[1:]  # so that the one described is the one launched
        config, meta = self.launchers[0].config, self.inductor_meta
        fields = {"name": meta.get("kernel_name", ""), "source": sources.get(id(self), ""), "constants": config.kwargs}
        fields.update(parameters=list(self.fn.arg_names), warps=config.num_warps, grid=meta.get("grid_type", "Grid1D"))
        return launch(lambda: (run(self, *args, **kwargs), torch.cuda.synchronize()), args, fields)

    compiler.cpp_pybinding, compiler.triton, tuner.run = cpp_pybinding, define_triton, run_triton


def import_inductor() -> None:
    """What a first compilation would import, for a worker that may not compile."""
    for name in ("compile_fx", "graph", "lowering", "scheduler", "codegen.triton", "codegen.cuda_combined_scheduling"):
        with contextlib.suppress(Exception):
            importlib.import_module("torch._inductor." + name)


def import_latecomers() -> None:
    """Most compilations import these halfway through, which can take as long as the rest of a small trial."""
    for package, name in (("sympy", ".physics.units"), ("torch.distributed.tensor", ".experimental")):
        if package in sys.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(name, package)
    # Defining a custom op asks for a frame's module, and the first such question resolves the path of every module.
    with contextlib.suppress(Exception):
        inspect.getmodule(sys._getframe())


def cuda_survives_fork() -> bool:
    """Asked in a forked child."""
    return not torch.cuda._is_in_bad_fork()


def lifted_inputs(program: Any, args: Any, kwargs: Any) -> list[Any]:
    """The arguments of an exported program's graph: its weights and constants, then the user's."""
    return list(program._graph_module_flat_inputs(args, kwargs))


def compile_ahead_of_time(program: Any, path: str) -> str:
    return torch._inductor.aoti_compile_and_package(program, package_path=path)
