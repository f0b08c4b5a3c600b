"""The table of the agent's hooks into PyTorch. It is read as every interpreter starts, so it imports nothing."""

from __future__ import annotations


class Hook:
    """What the agent does to one of PyTorch's modules, as soon as that has been imported.

    `installer` names a function of `hooks`, which is given the module. `needs` lists the private names of the module
    that the agent relies on, in all supported releases: `a.b` is an attribute, `f:x` a parameter or attribute that the
    function `f` mentions, and `a|b` either of two. `event` is a record that any compilation by Inductor must leave.
    """

    def __init__(
        self, purpose: str, module: str, installer: str, needs: str, *, event: str = "", checks: bool = False
    ) -> None:
        self.purpose, self.module, self.installer, self.needs = purpose, module, installer, needs.split()
        self.event, self.only_for_checks = event, checks


HOOKS = (
    Hook("exports and warnings", "torch", "watch_torch", "export.export export.save"),
    Hook("exports to ONNX", "torch.onnx", "watch_onnx", "export"),
    Hook("AOTInductor", "torch._inductor", "watch_packaging", ""),
    Hook("Dynamo's settings", "torch._dynamo", "", "config._config"),
    Hook(
        "compiled calls",
        "torch._dynamo.eval_frame",
        "watch_calls",
        "OptimizeContext _TorchDynamoContext.__init__:enter_exit_hooks _NullDecorator.__call__ skip_code",
    ),
    Hook(
        "tracing",
        "torch._dynamo.convert_frame",
        "watch_frames",
        "_compile:compiler_fn _compile:one_graph _compile:export _compile:hooks",
        event="call",
    ),
    Hook(
        "Dynamo's graphs",
        "torch._dynamo.output_graph",
        "watch_graphs",
        "OutputGraph.call_user_compiler OutputGraph.graphargs",
        event="graph",
    ),
    Hook(
        "graph inputs", "torch._dynamo.variables.builder", "", "GraphArg.example GraphArg.__init__:pass_arg_as_tensor"
    ),
    Hook(
        "fixed sizes",
        "torch.fx.experimental.symbolic_shapes",
        "watch_sizes",
        "ShapeEnv._add_target_expr ShapeEnv._set_replacement:_add_target_expr ShapeEnv._check_frozen",
    ),
    Hook("restarts of tracing", "torch._dynamo.exc", "", "RestartAnalysis SkipFrame"),
    Hook("ATen graphs", "torch._inductor.compile_fx", "watch_aten_graphs", "_recursive_post_grad_passes", event="aten"),
    Hook(
        "kernels",
        "torch._inductor.codegen.wrapper",
        "watch_kernels",
        "PythonWrapperCodegen.define_kernel|WrapperCodeGen.define_kernel",
        event="kernel",
    ),
    Hook("Dynamo's minifier", "torch._dynamo.repro.after_dynamo", "run_instead_of_minifying", "repro_minify repro_run"),
    Hook("Inductor's minifier", "torch._dynamo.repro.after_aot", "run_instead_of_minifying", "repro_minify repro_run"),
    Hook(
        "checks of results",
        "torch._dynamo.eval_frame",
        "check_calls",
        "OptimizeContext.__call__",
        event="checked",
        checks=True,
    ),
    Hook(
        "checks of tracing",
        "torch",
        "",
        "compiler.is_dynamo_compiling.__code__ compiler._is_compiling_flag|compiler._compile_session_context",
        checks=True,
    ),
    Hook(
        "code run while tracing",
        "torch._dynamo.variables.functions",
        "watch_constants",
        "invoke_and_store_as_constant",
        checks=True,
    ),
    Hook(
        "compiled autograd",
        "torch._dynamo.compiled_autograd",
        "",
        "compiled_autograd_enabled _disable|disable",
        checks=True,
    ),
)

# The functions that hash a package's source for its cache keys, by module.
HASHES = {"torch._inductor.codecache": "torch_key", "triton.runtime.cache": "triton_key"}
