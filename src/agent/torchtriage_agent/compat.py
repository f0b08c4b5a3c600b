"""PyTorch's private interfaces, for releases from 2.4 on. Those that only checking needs are in compat_checks."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
import threading
import traceback
from types import FrameType, ModuleType
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

import torch

Function = Callable[..., Any]
_nesting = threading.local()
CONFIGS = (
    "torch._dynamo.config",
    "torch._export.config",
    "torch._functorch.config",
    "torch._inductor.config",
    "torch.compiler.config",
    "torch.fx.experimental._config",
)


class Request(NamedTuple):
    """What Dynamo was asked for."""

    backend: Any
    fullgraph: bool
    guard_filter: Any


def _nothing() -> None:
    pass


def _enter_call(notify: Function) -> None:
    """Nested calls do not count: whether one is inlined or made depends on the compiler."""
    if not in_call():
        notify()
    _nesting.depth = getattr(_nesting, "depth", 0) + 1


def _leave_call() -> None:
    _nesting.depth = getattr(_nesting, "depth", 1) - 1


@contextlib.contextmanager
def as_one_call() -> Iterator[None]:
    """An export may compile things for itself, which are no calls of the program's."""
    _enter_call(_nothing)
    try:
        yield
    finally:
        _leave_call()


def in_call() -> bool:
    return getattr(_nesting, "depth", 0) > 0


def on_compiled_call(eval_frame: ModuleType, notify: Function) -> None:
    original = eval_frame.OptimizeContext.__init__

    def enter() -> Callable[[], None]:
        _enter_call(notify)
        return _leave_call

    @functools.wraps(original)
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.enter_exit_hooks.append(enter)

    eval_frame.OptimizeContext.__init__ = initialize


def hide_from_dynamo(eval_frame: ModuleType, function: Function) -> None:
    eval_frame.skip_code(function.__code__)


def eval_frame() -> ModuleType:
    return importlib.import_module("torch._dynamo.eval_frame")


def on_uncompiled_call(eval_frame: ModuleType, notify: Function) -> None:
    """The same calls under TORCHDYNAMO_DISABLE=1."""

    def counted(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            _enter_call(notify)
            try:
                return function(*args, **kwargs)
            finally:
                _leave_call()

        vars(call)["_torchdynamo_orig_callable"] = function
        return call

    class StandIn(torch.nn.Module):
        """Like the module that torch.compile returns, so that calls of the original do not count."""

        def __init__(self, module: torch.nn.Module) -> None:
            super().__init__()
            self._orig_mod = module
            self.training = module.training

        def __getattr__(self, name: str) -> Any:
            return super().__getattr__(name) if name == "_orig_mod" else getattr(self._orig_mod, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in ("_orig_mod", "training"):
                super().__setattr__(name, value)
            else:
                setattr(self._orig_mod, name, value)

        @counted
        def forward(self, *args: Any, **kwargs: Any) -> Any:
            return self._orig_mod(*args, **kwargs)

    def decorate(_: Any, target: Any) -> Any:
        if isinstance(target, torch.nn.Module):
            return StandIn(target)
        return target if isinstance(target, type) else counted(target)

    eval_frame._NullDecorator.__call__ = decorate


def is_higher_order_op(frame: FrameType) -> bool:
    """cond, scan and flex_attention call torch.compile for themselves, even in eager mode."""
    return str(frame.f_globals.get("__name__")).startswith(("torch._higher_order_ops", "torch.nn.attention"))


def spare_higher_order_ops() -> None:
    """Some of them fail where Dynamo is turned off. They then get another try with it."""
    original = torch.compile

    @functools.wraps(original)
    def compile_for_pytorch(*args: Any, **kwargs: Any) -> Any:
        plain = original(*args, **kwargs)
        if not is_higher_order_op(sys._getframe(1)):
            return plain

        def call(*operands: Any, **keywords: Any) -> Any:
            with contextlib.suppress(Exception):
                return plain(*operands, **keywords)
            off = os.environ.pop("TORCHDYNAMO_DISABLE", "1")
            try:
                with torch._dynamo.config.patch(disable=False):
                    return original(*args, **kwargs)(*operands, **keywords)
            finally:
                os.environ["TORCHDYNAMO_DISABLE"] = off

        return call

    torch.compile = compile_for_pytorch


def _guard_filter() -> Any:
    return getattr(_nesting, "guard_filter", None)


def around_tracing(convert_frame: Any, hook: Function) -> None:
    original = convert_frame._compile
    names = list(inspect.signature(original).parameters)

    def trace(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(names, args)), **kwargs}
        if given["export"]:
            return original(*args, **kwargs)
        # The filter is known here alone, so it is kept for the graphs that this call leads to.
        outer, _nesting.guard_filter = _guard_filter(), getattr(given["hooks"], "guard_filter_fn", None)
        try:
            request = Request(given["compiler_fn"], given["one_graph"], _guard_filter())
            return hook(functools.partial(original, *args, **kwargs), request)
        finally:
            _nesting.guard_filter = outer

    convert_frame._compile = trace


def outermost_compiled_call() -> tuple[Any, Any, Any] | None:
    """The function, arguments and keywords of the compiled call that this thread is in."""
    found = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "torch._dynamo.eval_frame" and "fn" in frame.f_code.co_freevars:
            fields = frame.f_locals
            if type(fields.get("self")).__name__ == "OptimizeContext" and "args" in fields:
                found = fields["fn"], fields["args"], fields["kwargs"]
    return found


def uncompiled(value: Any) -> Any:
    """What torch.compile was given, if `value` is what it returned or one of the layers in between."""
    if isinstance(value, torch.nn.Module):
        return value._modules.get("_orig_mod", value)
    if inspect.ismethod(value) and value.__name__ in ("_wrapped_call_impl", "_call_impl", "__call__"):
        return uncompiled(value.__self__)
    if inspect.isfunction(value):
        inlined = value.__code__.co_filename.endswith("external_utils.py")
        inner = vars(value).get("__wrapped__" if inlined else "_torchdynamo_orig_callable")
        if inner is not None and not vars(value).get("_torchdynamo_disable"):
            return uncompiled(inner)
    return value


def members_of(module: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    return module._parameters, module._buffers, module._modules


def hooks_of(module: torch.nn.Module) -> list[tuple[str, Any]]:
    """Each with the method that registers it."""
    kinds = {"register_forward_pre_hook": module._forward_pre_hooks, "register_forward_hook": module._forward_hooks}
    return [(method, hook) for method, hooks in kinds.items() for hook in hooks.values()]


def unsharded_class(module: torch.nn.Module) -> tuple[type, bool]:
    """A module's class from before FSDP2 replaced it, and whether it did."""
    bases = type(module).__bases__
    return (bases[-1], True) if bases[0].__name__ == "FSDPModule" else (type(module), False)


def fully_shard() -> Any:
    return importlib.import_module("torch.distributed._composable.fsdp").fully_shard


def around_backend(output_graph: ModuleType, hook: Function) -> None:
    original = output_graph.OutputGraph.call_user_compiler
    output_graph.OutputGraph.call_user_compiler = lambda *args: hook(original, *args)


def before_lowering(compile_fx: Any, notify: Function) -> None:
    original, nesting = compile_fx._recursive_post_grad_passes, threading.local()

    def run_passes(module: Any, *args: Any, **kwargs: Any) -> Any:
        nested = getattr(nesting, "active", False)
        if not nested:
            notify(module)
        nesting.active = True
        try:
            return original(module, *args, **kwargs)
        finally:
            nesting.active = nested

    compile_fx._recursive_post_grad_passes = run_passes


def on_kernel(wrapper: ModuleType, notify: Callable[[str], None]) -> None:
    owner = getattr(wrapper, "PythonWrapperCodegen", None) or wrapper.WrapperCodeGen
    original = owner.define_kernel

    def define_kernel(self: Any, *args: Any, **kwargs: Any) -> Any:
        notify(args[0] if args else kwargs.get("kernel_name", ""))
        return original(self, *args, **kwargs)

    owner.define_kernel = define_kernel


def standing_for(function: Function, wrapper: Function) -> Function:
    """Gives `wrapper` the attributes that callers look for, but for those by which Dynamo would unwrap it."""
    if not isinstance(function, torch.nn.Module):
        attributes = getattr(function, "__dict__", {})
        wrapper.__dict__.update({k: v for k, v in attributes.items() if not k.startswith("_torchdynamo")})
    return wrapper


def wrap_backward(outputs: Any, wrap: Callable[[Function], Function]) -> None:
    for output in outputs if isinstance(outputs, (list, tuple)) else ():
        if type(output) is torch.Tensor or hasattr(output, "__tensor_flatten__"):
            owner: Any = getattr((output if output._base is None else output._base).grad_fn, "_forward_cls", None)
            if hasattr(owner, "compiled_fw") and "_torchtriage" not in vars(owner):
                owner._torchtriage = True
                owner.backward = staticmethod(wrap(owner.backward))


def is_export(output: Any) -> bool:
    return bool(output.export)


def is_backward(module: Any) -> bool:
    return any(node.op == "placeholder" and node.name.startswith("tangents") for node in module.graph.nodes)


def is_control_flow(error: BaseException) -> bool:
    return any(kind.__name__ in ("RestartAnalysis", "SkipFrame") for kind in type(error).__mro__)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides the agent's own tensor operations from the user's modes."""
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes():
        yield


def example_arguments(output: Any) -> list[Any]:
    return [argument.example for argument in output.graphargs]


def frame_of(output: Any) -> tuple[int, dict[str, str]]:
    """An identity of the function being compiled, and its numeric arguments by their Dynamo source."""
    translator = output.root_tx
    numbers = {f"L[{k!r}]": repr(v) for k, v in translator.f_locals.items() if type(v) in (int, float)}
    return id(translator.f_code), numbers


def source_of(node: Any) -> tuple[str, bool]:
    """Where a graph input comes from, and whether it is a Python number that Dynamo passes as a tensor."""
    argument = node.meta.get("grapharg")
    name = getattr(getattr(argument, "source", None), "name", "")
    return name() if callable(name) else name, bool(getattr(argument, "pass_arg_as_tensor", False))


def hint_of(number: Any) -> tuple[Any, str]:
    """The example value and formula of a possibly symbolic number. Unlike int(), it adds no guard."""
    if not isinstance(number, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return number, ""
    if number.node.is_nested_int():  # the ragged size of a nested tensor
        return None, ""
    hint, formula = number.node.hint, number.node.expr
    return hint if type(hint) in (int, float, bool) else None, "" if formula.is_number else str(formula)


def real_object(example: Any) -> Any:
    """What one of Dynamo's stand-ins for an opaque object stands for."""
    return example.real_obj if type(example).__name__ == "FakeScriptObject" else example


def versions_of(tensors: Sequence[Any]) -> list[int]:
    """Each grows as its tensor is written to."""
    return [value._version for value in tensors if isinstance(value, torch.Tensor) and not value.is_inference()]


def ranks() -> int:
    """How many processes the job has."""
    distributed = torch.distributed
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def jagged_rows(tensor: Any) -> Any:
    return tensor._values.size(0)


def view_root(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def has_storage(tensor: torch.Tensor) -> bool:
    """The tensors inside vmap and grad have none."""
    return not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def storage_id(tensor: torch.Tensor) -> int:
    """Unlike data_ptr(), this does not materialize a copy-on-write tensor."""
    return int(tensor.untyped_storage()._cdata)


def request_of(output: Any) -> Request:
    return Request(output.compiler_fn, output.root_tx.one_graph, _guard_filter())


def _inductor_arguments(wrapper: Any) -> dict[str, Any]:
    options = dict(wrapper.config)
    if type(wrapper).__name__ == "_TorchCompileAOTInductorWrapper":
        implied = type(wrapper)(None, None, None).config
        return {"options": {**{key: options[key] for key in options if key not in implied}, "use_aoti": True}}
    modes = [mode for mode, implied in torch._inductor.list_mode_options().items() if implied == options]
    return {} if not options else {"mode": modes[0]} if modes else {"options": options}


def registered_backend(name: str) -> Any:
    return importlib.import_module("torch._dynamo.backends.registry").lookup_backend(name)


def module_of_entry_point(name: str) -> str:
    entry = importlib.import_module("torch._dynamo.backends.registry")._BACKENDS.get(name)
    return entry.value.partition(":")[0] if hasattr(entry, "value") else ""


def _name_if_registered(backend: Any, name: Any) -> Any:
    known = name in torch._dynamo.list_backends(exclude_tags=())
    ours = (getattr(backend, "__module__", None) or "").startswith("torch.")
    return name if known and (ours or registered_backend(name) is backend) else backend


def backend_of(request: Request) -> tuple[Any, dict[str, Any]]:
    """The backend, by name where it has one, and the other arguments of torch.compile."""
    backend, arguments = request.backend, {}
    for _ in range(16):
        kind = type(backend).__name__
        if kind in ("_TorchCompileInductorWrapper", "_TorchCompileAOTInductorWrapper"):
            arguments, backend = {**_inductor_arguments(backend), "dynamic": backend.dynamic}, "inductor"
            break
        if kind == "_TorchCompileWrapper":
            arguments = {**backend.kwargs, "dynamic": backend.dynamic}
            backend = _name_if_registered(backend.compiler_fn, backend.compiler_name)
            break
        holder = getattr(backend, "__self__", backend)
        names = ("backend_compile_fn", "_torchdynamo_orig_backend", "_torchdynamo_orig_callable")
        inner = next((getattr(holder, name) for name in names if hasattr(holder, name)), None)
        if inner is None:
            break
        if type(holder).__name__ == "WrapBackendDebug" and not type(inner).__name__.startswith("_TorchCompile"):
            inner = _name_if_registered(inner, holder._compiler_name)  # it did not come through torch.compile
        backend = inner
    if request.guard_filter is not None:
        implied = torch._inductor.list_mode_options(arguments.pop("mode", "default")) if backend == "inductor" else {}
        arguments["options"] = {**implied, **arguments.get("options", {}), "guard_filter_fn": request.guard_filter}
    arguments["fullgraph"] = request.fullgraph or None
    return backend, {name: value for name, value in arguments.items() if value is not None}


def as_call(value: Any) -> tuple[Function, tuple[Any, ...], dict[str, Any]] | None:
    """The factory, arguments and keywords that made a backend object or a dynamic dimension."""
    if type(value).__module__ == "torch.export.dynamic_shapes" and type(value).__name__ in ("Dim", "_Dim"):
        bounds = {"min": value.min, "max": value.max}
        given = {key: bound for key, bound in bounds.items() if isinstance(bound, int) and 0 < bound < sys.maxsize - 1}
        return torch.export.Dim, (value.__name__,), given
    if type(value).__name__ == "AotAutograd":
        from torch._dynamo.backends.common import aot_autograd

        unwrapped = {k: v for k, v in value.kwargs.items() if "_wrapped_bw" not in getattr(v, "__qualname__", "")}
        return aot_autograd, (), unwrapped
    return None


def is_operator(target: Any) -> bool:
    return isinstance(target, (torch._ops.OperatorBase, torch._ops.OpOverloadPacket))


def operator_name(target: Any) -> str:
    """Its name below torch.ops."""
    higher = isinstance(target, torch._ops.HigherOrderOperator)
    return "higher_order." + target.__name__ if higher else str(target)


def schemas_of(target: Any) -> list[Any]:
    """Those of an operator, or of the ATen operator behind a built-in function or behind the name of a method."""
    if isinstance(target, torch._ops.OpOverload):
        return [target._schema]
    if inspect.isbuiltin(target) and getattr(target, "__module__", None) in ("_operator", "math", "builtins"):
        return []
    if not isinstance(target, torch._ops.OpOverloadPacket):
        name = target if isinstance(target, str) else getattr(target, "__name__", "")
        target = None if is_operator(target) or name.startswith("__") else getattr(torch.ops.aten, name, None)
    found = target.overloads() if isinstance(target, torch._ops.OpOverloadPacket) else ()
    return [getattr(target, overload)._schema for overload in found]


def kernel_launch(node: Any) -> tuple[Any, Any, dict[str, Any]] | None:
    """The kernel, grid and arguments of a node that launches one of the user's Triton kernels."""
    if getattr(node.target, "__name__", "") != "triton_kernel_wrapper_mutation":
        return None
    table, given = importlib.import_module("torch._higher_order_ops.triton_kernel_wrap").kernel_side_table, node.kwargs
    grid = torch.fx.node.map_arg(given["grid"][0], lambda size: size.meta.get("example_value", size.meta.get("val")))
    constants = table.get_constant_args(given["constant_args_idx"])
    sizes = [hint_of(size)[0] for size in grid]
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    kernel = table.get_kernel(given["kernel_idx"])
    # There is a grid for each configuration that autotuning may choose, and the first of them is launched.
    for config in getattr(kernel, "configs", ())[:1]:
        constants = {**constants, **config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    while not inspect.isfunction(kernel.fn):
        kernel = kernel.fn
    return kernel, tuple(sizes), {**given["kwargs"], **constants}


def distributed_call(node: Any) -> tuple[Any, list[Any], dict[str, Any]] | None:
    """The function or method, arguments and keywords of a DTensor call, which Dynamo may keep in a closure."""
    name = getattr(node.target, "__name__", "")
    if name not in ("prim redistribute", "prim to_local", "prim from_local"):
        return None
    held = inspect.getclosurevars(node.target).nonlocals
    target = held["self"].value if name == "prim from_local" else name.partition(" ")[2]
    return target, [node.args[0], *held["args_as_value"]], held["kwargs_as_value"]


def is_custom_operator(value: Any) -> bool:
    return type(value).__name__ == "CustomOpDef"


def custom_operator_name(definition: Any) -> str:
    return str(definition._qualname).replace("::", ".")


def custom_operator(name: str) -> dict[str, Function] | None:
    """The user's functions behind an operator made with torch.library.custom_op."""
    from torch._library.custom_ops import OPDEFS

    found = OPDEFS.get("::".join(name.split(".")[:2]))
    if found is None:
        return None
    parts = {
        "body": found._init_fn,
        "fake": found._abstract_fn,
        "backward": found._backward_fn,
        "setup_context": found._setup_context_fn,
    }
    return {role: function for role, function in parts.items() if function is not None}


def fake_mode() -> Any:
    return torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)


def config_values() -> Iterator[tuple[str, Any]]:
    for name in CONFIGS:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError:  # older releases have fewer
            continue
        for key in list(module._config):
            entry = module._config[key]
            if getattr(entry, "alias", None) is None and not getattr(entry, "deprecated", False):
                with contextlib.suppress(AttributeError):
                    yield f"{name}.{key}", functools.reduce(getattr, key.split("."), module)


def attention_order() -> dict[str, str]:
    """What `sdpa_kernel(set_priority=True)` sets, as a setting. Its key sorts before those that turn kernels off."""
    if not hasattr(torch._C, "_get_sdp_priority_order"):
        return {}
    # On some GPUs the first choice of a kernel replaces the order, so that choice has to come first.
    first = 'torch._fused_sdp_choice(*torch.ones(3, 1, 1, 1, 8, device="cuda"))\n' * torch.cuda.is_initialized()
    setter = "torch._C._set_sdp_priority_order"
    return {setter: f"{first}{setter}({torch._C._get_sdp_priority_order()})"}


def stance() -> tuple[str, bool]:
    """The arguments of torch.compiler.set_stance, which came with 2.6. A forced backend shows in the request."""
    current = eval_frame()._stance
    return current.stance, getattr(current, "skip_guard_eval_unsafe", False)


def _fx_nodes(value: Any, depth: int = 0) -> Iterable[Any]:
    """The FX nodes behind one of the compiler's objects: a node, a pattern match, a buffer, a scheduler node."""
    if isinstance(value, torch.fx.Node):
        return [value]
    if depth > 4:
        return ()
    if type(value) in (list, tuple):
        return [node for item in value[:200] for node in _fx_nodes(item, depth + 1)]
    if not type(value).__module__.startswith("torch._inductor"):
        return ()
    fields = getattr(value, "__dict__", {})
    if fields.get("origins"):
        return [node for node in fields["origins"] if isinstance(node, torch.fx.Node)]
    names = ("snodes", "node", "data", "nodes") if type(value).__name__ != "Scheduler" else ()
    return next((_fx_nodes(fields[name], depth + 1) for name in names if fields.get(name) is not None), ())


def nodes_in(frames: Sequence[FrameType]) -> list[list[str]]:
    """For each frame of the compiler that holds graph nodes: their names, and those of the Dynamo nodes behind them."""
    groups: list[list[str]] = []
    for frame in frames:
        if not frame.f_globals.get("__name__", "").startswith("torch."):
            continue
        names = set()
        code = frame.f_code
        for variable in (*code.co_varnames[: code.co_argcount], "node"):
            for node in _fx_nodes(frame.f_locals.get(variable)):
                stack = node.meta.get("source_fn_stack") or node.meta.get("fwd_source_fn_stack") or ()
                names.add("aten:" + node.name)
                names.update("dynamo:" + name for name, _ in stack[-1:])
        if names and sorted(names) not in groups:
            groups.append(sorted(names))
        if len(groups) == 4:
            break
    return groups


def kernels_in(frames: Sequence[FrameType]) -> list[str]:
    """The kernel whose compilation was being waited for, which the traceback of a compile pool does not show."""
    waiting = (frame for frame in frames if frame.f_globals.get("__name__") == "torch._inductor.async_compile")
    return [key for frame in waiting if isinstance(key := frame.f_locals.get("key"), str)]


def forget_compilations() -> None:
    torch._dynamo.reset()
    codecache = sys.modules.get("torch._inductor.codecache")
    for name in ("PyCodeCache", "CppCodeCache", "CppPythonBindingsCodeCache"):
        getattr(getattr(codecache, name, None), "cache_clear", _nothing)()
