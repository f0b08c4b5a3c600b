"""The agent's hooks: a missing one is reported, and a healthy program gives no trouble."""

import json

import pytest
from harness import watch

pytestmark = pytest.mark.oldest

HEALTHY = """
    import contextlib, json, torch
    from torch._dynamo.backends.common import aot_autograd
    from torchtriage_agent import journal, settings
    from torchtriage_agent.names import Names

    class Prickly:
        def __getattribute__(self, name):
            raise KeyError(name)

    class Model(torch.nn.Linear):
        def forward(self, x, *unused):
            return super().forward(x).relu()

    def run(function, *arguments, backend="eager", **options):
        torch._dynamo.reset()
        return torch.compile(function, backend=backend, **options)(*arguments)

    x, model = torch.ones(3, 4), Model(4, 4)
    model.prickly = [Prickly()]
    run(model, x, backend="aot_eager").sum().backward()
    run(lambda x, n, scale: x.view(n, -1) * scale, x, 2, 0.5, dynamic=True)
    run(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), x)
    run(lambda x: x.sin(), x.to("meta"))
    run(lambda x: x.sin(), torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged))
    run(torch.func.grad(lambda x: x.sin().sum()), x)
    torch.vmap(lambda row: run(lambda y: y.sin(), row))(x)
    with torch.inference_mode():
        run(lambda x: x.clone().add_(1), torch.ones(2))
    torch.export.export(torch.nn.Linear(4, 4), (x,))

    backend = aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=lambda graph, _: 1 / 0)
    with contextlib.suppress(ZeroDivisionError):
        run(model, x, backend=backend).sum().backward()

    def keep_all(guards):
        return [True] * len(guards)

    journal.current().write("options")
    if torch.__version__ >= "2.14":
        torch._dynamo.output_graph.OutputGraph._call_user_compiler = lambda self, graph, _: graph.forward
        run(torch.sin, x, options={"guard_filter_fn": keep_all})
        run(torch.sin, x, backend="inductor", options={"use_aoti": True, "epilogue_fusion": False})
        with torch.compiler.set_stance(force_backend="aot_eager"):
            run(torch.sin, x)

    for change in CHANGES + RECENT_CHANGES * (torch.__version__ >= "2.14"):
        before = settings.statements(Names())
        exec(change)
        print(json.dumps([line for key, line in settings.statements(Names()).items() if line != before.get(key)]))
"""
CHANGES = [
    "torch.use_deterministic_algorithms(True, warn_only=True)",
    "torch.autograd.set_detect_anomaly(True, check_nan=False)",
    "torch.set_flush_denormal(True)",
    "torch.backends.cudnn.benchmark = True",
    "torch.backends.cudnn.deterministic = True",
    "torch.backends.cuda.enable_math_sdp(False)",
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
    "torch.backends.mha.set_fastpath_enabled(False)",
]
RECENT_CHANGES = [
    "torch.backends.cuda.enable_cudnn_sdp(False)",
    "torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)",
    "torch.backends.cuda.matmul.allow_fp16_accumulation = True",
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = (False, False)",
    'torch.backends.fp32_precision = "tf32"',
    "torch._C._set_sdp_priority_order([0, 1, 2, 3, 4])",
    "torch._export.config.error_on_lifted_constant_tensors = False",
    'torch.compiler.set_stance("fail_on_recompile")',
]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    changes = f"CHANGES, RECENT_CHANGES = {CHANGES}, {RECENT_CHANGES}"
    return watch(tmp_path_factory.mktemp("healthy"), changes, HEALTHY, AOT_INDUCTOR_DEBUG_COMPILE="0", API_KEY="secret")


def needs_recent_torch(events):
    if tuple(map(int, events[0]["torch"].split(".")[:2])) < (2, 14):
        pytest.skip("needs torch 2.14")


def test_a_healthy_program_gives_no_trouble(healthy):
    assert [event["traceback"] for event in healthy[1] if event["event"] == "trouble"] == []
    assert {"call", "graph", "checked"} <= {event["event"] for event in healthy[1]}


def test_an_error_in_a_backward_graph_is_seen(healthy):
    failed = [event for event in healthy[1] if event["event"] == "failed" and "ZeroDivision" in event["traceback"]]
    assert failed[-1]["activity"] == 3 and failed[-1]["graph"] > 0


def test_the_compilers_variables_are_recorded_and_no_others(healthy):
    variables = healthy[1][0]["environment"]
    assert variables["AOT_INDUCTOR_DEBUG_COMPILE"] == "0" and "API_KEY" not in variables


@pytest.mark.parametrize("change", CHANGES + RECENT_CHANGES)
def test_a_setting_is_written_as_it_was_made(healthy, change):
    if change in RECENT_CHANGES:
        needs_recent_torch(healthy[1])
    assert change in json.loads(healthy[0].stdout.splitlines()[(CHANGES + RECENT_CHANGES).index(change)])


def test_the_options_that_torch_compile_takes_out_are_put_back(healthy):
    events = healthy[1]
    needs_recent_torch(events)
    events = events[[event["event"] for event in events].index("options") :]
    for kind in ("call", "graph"):
        assert [event["options"] for event in events if event["event"] == kind] == [
            {"backend": '"eager"', "options": {"guard_filter_fn": "keep_all"}},
            {"backend": '"inductor"', "options": {"epilogue_fusion": "False", "use_aoti": "True"}},
            {"backend": '"aot_eager"'},
        ]


def test_each_missing_hook_is_reported_and_the_others_work(tmp_path):
    program = """
        import importlib.machinery, sys
        from torchtriage_agent import boot
        from torchtriage_agent.compat_hooks import Hook

        (finder,) = (one for one in sys.meta_path if isinstance(one, boot.PatchingFinder))
        finder.hooks += [
            Hook("a lost name", "torch._dynamo.convert_frame", "watch_frames", "_compile_it|_compile.it"),
            Hook("a lost parameter", "torch._dynamo.convert_frame", "watch_frames", "_compile:two_graphs"),
            Hook("a changed module", "torch._dynamo.exc", "watch_graphs", ""),
            Hook("a moved module", "torch._dynamo.moved", "", ""),
            Hook("a bypassed module", "torch.utils.mobile_optimizer", "", ""),
        ]
        import torch

        print(torch.compile(torch.neg, backend="eager")(torch.ones(1)))
        sys.meta_path.insert(0, importlib.machinery.PathFinder)
        import torch.utils.mobile_optimizer
    """
    done, events = watch(tmp_path, program)
    troubles = {event["step"]: event["traceback"].splitlines()[-1] for event in events if event["event"] == "trouble"}
    expected = {
        "hooking a lost name": "has no _compile_it or _compile.it",
        "hooking a lost parameter": "two_graphs",
        "hooking a changed module": "OutputGraph",
        "hooking a moved module": "torch._dynamo.moved is not in torch",
        "hooking a bypassed module": "went ahead of the agent's",
    }
    assert troubles.keys() == expected.keys() and all(expected[step] in troubles[step] for step in expected), troubles
    assert done.stdout == "tensor([-1.])\n" and any(event["event"] == "checked" for event in events)


def test_a_finalizer_adds_no_error_to_the_output_of_a_run(tmp_path):
    program = """
        import os

        class Lock:
            def __del__(self):
                os.getpid()

        lock = Lock()
    """
    done, _ = watch(tmp_path, program)
    assert done.stderr == ""


def test_the_hash_of_pytorch_is_computed_once_for_all_runs(tmp_path):
    program = """
        from torch._inductor import codecache

        if {forbidden}:
            codecache.build_code_hash = None
        print(codecache.torch_key().hex())
    """
    keys = [watch(tmp_path, program.format(forbidden=later), TORCHTRIAGE_PROBES=str(tmp_path)) for later in (0, 1)]
    assert len(keys[0][0].stdout.strip()) == 64 and keys[0][0].stdout == keys[1][0].stdout
