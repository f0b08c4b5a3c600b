"""The private interfaces of PyTorch that checking results needs, for releases from 2.4 on."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import itertools
import re
from types import ModuleType
from typing import Any, Callable, Iterator, Sequence

import torch

from . import compat

Function = Callable[..., Any]


def around_outermost_calls(eval_frame: ModuleType, hook: Function) -> None:
    """The hook gets the function, its compiled form, and the arguments and keywords."""
    original = eval_frame.OptimizeContext.__call__

    def decorate(self: Any, function: Any) -> Any:
        compiled = original(self, function)
        if not inspect.isfunction(compiled):
            return compiled

        @functools.wraps(compiled)
        def call(*args: Any, **kwargs: Any) -> Any:
            return compiled(*args, **kwargs) if compat.in_call() else hook(function, compiled, args, kwargs)

        if "_torchdynamo_wrapper_id" in vars(call):
            vars(call)["_torchdynamo_wrapper_id"] = id(call)
        for own in (call, compat.in_call):
            compat.hide_from_dynamo(eval_frame, own)
        return call

    eval_frame.OptimizeContext.__call__ = decorate


def note_code_run_while_tracing(functions: Any) -> None:
    original = functions.invoke_and_store_as_constant

    def invoke(translator: Any, *args: Any, **kwargs: Any) -> Any:
        translator.output._torchtriage_ran_code = True
        return original(translator, *args, **kwargs)

    functions.invoke_and_store_as_constant = invoke


def place_of(output: Any) -> str:
    """Where the function being compiled is defined, which is the same on every rank."""
    return f"{output.root_tx.f_code.co_filename}:{output.root_tx.f_code.co_firstlineno}"


def traced_whole_without_effects(output: Any) -> bool:
    """Whether the graph is all that the outermost compiled function does, apart from building its result."""
    call = compat.outermost_compiled_call()
    if call is None or output.compile_subgraph_reason.graph_break or output.random_calls:
        return False
    # Dynamo puts these off, or runs them once while tracing: logging, and assume_constant_result.
    if output.root_tx.debug_locals or hasattr(output, "_torchtriage_ran_code"):
        return False
    function = compat.uncompiled(call[0])
    code, effects = output.root_tx.f_code, output.side_effects
    own = getattr(getattr(function, "forward", function), "__code__", None)
    changed = [v for v in effects.id_to_variable.values() if getattr(v, "source", None) and effects.is_modified(v)]
    return (code is own or code.co_filename.endswith("external_utils.py")) and not changed and not effects.tensor_hooks


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    """Takes the branches that torch.compiler.is_compiling() took under Dynamo."""
    compiler = torch.compiler
    with contextlib.ExitStack() as stack:

        def replace(owner: Any, name: str, value: Any) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        if hasattr(compiler, "_is_compiling_flag"):  # before 2.16
            replace(compiler, "_is_compiling_flag", True)
        else:
            stack.enter_context(compiler._compile_session_context())
        # The code is swapped, since libraries import the function by name.
        replace(compiler.is_dynamo_compiling, "__code__", (lambda: True).__code__)
        yield


@contextlib.contextmanager
def plain_autograd() -> Iterator[None]:
    """Without the saved-tensor hooks of an enclosing checkpoint, and without compiled autograd."""
    module = importlib.import_module("torch._dynamo.compiled_autograd")
    with contextlib.ExitStack() as stack:
        if getattr(module, "compiled_autograd_enabled", False) or getattr(module, "compiled_autograd_enabled_count", 0):
            stack.enter_context((getattr(module, "_disable", None) or module.disable)())
        top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
        if top is None or top(True) is not None:
            with contextlib.suppress(RuntimeError):
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved))
        yield


def copy_graph(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Shares the weights, if it has any."""
    made = copy.deepcopy(module, {id(t): t for t in itertools.chain(module.parameters(), module.buffers())})
    for name in ("_param_name_to_source", "_source_to_user_stacks", "compile_subgraph_reason"):
        if hasattr(module, name):
            setattr(made, name, getattr(module, name))
    for old, new in zip(module.graph.nodes, made.graph.nodes):
        if hasattr(old, "_dynamo_source"):
            new._dynamo_source = old._dynamo_source
    return made


def has_collectives(module: torch.fx.GraphModule) -> bool:
    graphs = [part.graph for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    calls = [node for graph in graphs for node in graph.nodes if node.op == "call_function"]
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1:
        examples = (node.meta.get("example_value") for graph in graphs for node in graph.nodes)
        if any(hasattr(example, "placements") for example in examples):
            return True
    return any(re.search("c10d|all_?(reduce|gather|to_all)|reduce_scatter", str(node.target)) for node in calls)


def _inductor_options(output: Any) -> dict[str, Any] | None:
    backend, arguments = compat.backend_of(compat.request_of(output)._replace(guard_filter=None))
    if backend != "inductor":
        return None
    return {**torch._inductor.list_mode_options(arguments.get("mode", "default")), **arguments.get("options", {})}


def draws_like_eager() -> bool:
    return bool(importlib.import_module("torch._inductor.config").fallback_random)


def may_use_tf32() -> bool:
    try:
        return bool(torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # the program has used the newer settings, which these cannot express
        return True


def needs_twin(output: Any, drew: bool) -> bool:
    options = _inductor_options(output)
    if options is None:
        return False
    cudagraphs = options.get("triton.cudagraphs", torch._inductor.config.triton.cudagraphs)
    aligned = options.get("fallback_random", draws_like_eager())
    return (drew and not aligned) or (cudagraphs and torch.cuda.is_initialized())


def compile_twin(output: Any, module: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
    options = {**(_inductor_options(output) or {}), "fallback_random": True, "triton.cudagraphs": False}
    compiler = importlib.import_module("torch._inductor.compile_fx").compile_fx
    if options.pop("use_aoti", False):
        compiler = torch._TorchCompileAOTInductorWrapper(None, None, None)
    return compiler(module, list(examples), config_patches=options)


def around_random_ops(hook: Callable[[Callable[[], Any]], Any]) -> Any:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            call = functools.partial(func, *args, **(kwargs or {}))
            return hook(call) if torch.Tag.nondeterministic_seeded in func.tags else call()

    return Mode()
