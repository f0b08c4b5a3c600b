"""The private interfaces of PyTorch that checking results needs, for releases from 2.4 on."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import itertools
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


def overloads_of(target: Any) -> list[Any]:
    """The operators that a node's target may call. None for a function."""
    if compat.is_custom_operator(target):
        return [target._opoverload]
    if isinstance(target, torch._ops.OpOverloadPacket):
        return [getattr(target, name) for name in target.overloads()]
    return [target] if isinstance(target, torch._ops.OpOverload) else []


def is_traced_through(op: Any) -> bool:
    """As an op of torch.library.triton_op is, or one that is made of others."""
    rules = torch._library.simple_registry.singleton.find(op.name())
    modes = getattr(getattr(rules, "torch_dispatch_rules", None), "_data", ())
    is_composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    return is_composite or any(mode.__name__ == "FunctionalTensorMode" for mode in modes)


def process_group(group: Any) -> Any:
    return torch._C._distributed_c10d._resolve_process_group(group) if isinstance(group, str) else group


def wait_for(tensor: Any) -> None:
    """The result of a collective may still be under way."""
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor.trigger_wait()


def has_own_memory(value: Any) -> bool:
    """Whether it is a subclass that only adds behaviour to a plain tensor."""
    is_wrapper = torch.is_tensor(value) and type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return torch.is_tensor(value) and not is_wrapper and not value.is_quantized


def stands_for_plain_tensor(example: Any) -> bool:
    return isinstance(example, torch._subclasses.FakeTensor) and example.layout == torch.strided


def varies(placeholder: torch.fx.Node) -> bool:
    """Whether the graph takes other sizes or another number here without being compiled again."""
    example = placeholder.meta.get("example_value", placeholder.meta.get("val"))
    sizes = example.shape if torch.is_tensor(example) and not example.is_nested else [example]
    return any(isinstance(size, torch.SymInt) and compat.hint_of(size)[1] for size in sizes)


def without_autocast() -> Any:
    return torch._C._DisableAutocast()


def without_function_modes() -> Any:
    return torch._C.DisableTorchFunction()


def numbers_in(tensors: Sequence[torch.Tensor]) -> list[float]:
    """With one wait for each device."""
    if len({tensor.device for tensor in tensors}) == 1:
        return torch.stack(list(tensors)).tolist()
    return [tensor.item() for tensor in tensors]


def sums_of_sizes(tensors: Sequence[torch.Tensor]) -> list[float]:
    if not tensors:
        return []
    with compat.unobserved(), torch.no_grad(), without_autocast():
        return numbers_in(torch._foreach_norm(list(tensors), 1, dtype=torch.float64))


def errors_of(got: Sequence[Any], eager: Sequence[Any], usual: Sequence[float]) -> list[tuple[float, float]]:
    """For each pair, the largest and the sum of |got - eager| / (|eager| + usual)."""
    scales, errors = torch._foreach_abs(eager), torch._foreach_sub(got, eager)
    torch._foreach_add_(scales, list(usual))
    torch._foreach_div_(errors, scales)
    return list(zip(numbers_in(torch._foreach_norm(errors, float("inf"))), sums_of_sizes(errors)))


def _inductor_options(request: compat.Request) -> dict[str, Any] | None:
    backend, arguments = compat.backend_of(request._replace(guard_filter=None))
    if backend != "inductor":
        return None
    return {**torch._inductor.list_mode_options(arguments.get("mode", "default")), **arguments.get("options", {})}


def calls_ops_from_cpp(request: compat.Request) -> bool:
    """Such code calls collectives directly, where no mode sees them."""
    options = _inductor_options(request)
    return options is not None and any(
        options.get(key, getattr(torch._inductor.config, key, False)) for key in ("cpp_wrapper", "use_aoti")
    )


def is_capturing() -> bool:
    """Whether the program is recording a CUDA graph, which any wait for a result would break."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def draws_like_eager() -> bool:
    return bool(importlib.import_module("torch._inductor.config").fallback_random)


def uses_tf32() -> tuple[bool, bool]:
    """Whether convolutions may, and whether products may."""
    try:
        return bool(torch.backends.cudnn.allow_tf32), bool(torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # the program has used the newer settings, which these cannot express
        return True, True


def needs_twin(request: compat.Request, drew: bool) -> bool:
    options = _inductor_options(request)
    if options is None:
        return False
    cudagraphs = options.get("triton.cudagraphs", torch._inductor.config.triton.cudagraphs)
    aligned = options.get("fallback_random", draws_like_eager())
    return (drew and not aligned) or (cudagraphs and torch.cuda.is_initialized())


def compile_twin(request: compat.Request, module: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
    """With the program's backend. Inductor is told to draw as eager does, and to use no CUDA graphs."""
    options = _inductor_options(request)
    if options is None:
        backend, arguments = compat.backend_of(request._replace(guard_filter=None))
        function = compat.registered_backend(backend) if isinstance(backend, str) else backend
        return function(module, list(examples), **{k: v for k, v in arguments.items() if k in ("mode", "options")})
    options.update({"fallback_random": True, "triton.cudagraphs": False})
    compiler = importlib.import_module("torch._inductor.compile_fx").compile_fx
    if options.pop("use_aoti", False):
        compiler = torch._TorchCompileAOTInductorWrapper(None, None, None)
    return compiler(module, list(examples), config_patches=options)


def compile_later(request: compat.Request, module: torch.fx.GraphModule, arguments: Sequence[Any]) -> Any:
    """A twin for these sizes alone, when Dynamo is long done with the graph and can take no more guards."""
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    vars(module).pop("_param_name_to_source", None)
    fake = torch._subclasses.FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
    numbers = {node: value for node, value in zip(module.graph.nodes, arguments) if type(value) is int}
    for node in module.graph.nodes:
        for key in ("example_value", "grapharg", "unbacked_bindings"):
            node.meta.pop(key, None)
        node.args, node.kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lambda one: numbers.get(one, one))
    module.recompile()
    # The compiler would give real tensors symbolic sizes. Other backends than Inductor may need real ones.
    held = [fake.from_tensor(value, static_shapes=True) if torch.is_tensor(value) else value for value in arguments]
    with torch._guards.tracing(torch._guards.TracingContext(fake)):
        return compile_twin(request, module, held if _inductor_options(request) is not None else arguments)


def around_plain_ops(hook: Callable[[Any, Any, Any], Any]) -> Any:
    """A mode in which the hook gets each op, with its arguments and keywords, once subclasses have had their turn."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):
        supports_higher_order_operators = True

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if any(kind is not torch.Tensor for kind in types):
                return NotImplemented
            return hook(func, args, kwargs or {})

    return Mode()
