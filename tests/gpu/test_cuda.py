"""Failures on a real GPU. Without one these tests are skipped."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import PYTHON, triage, write_program

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
PROGRAMS = Path(__file__).with_name("programs.py")


def on_gpu(folder, *arguments, **variables):
    return triage(folder, [PYTHON, PROGRAMS, *arguments], "--jobs", "4", cpp=True, **variables)


def kernel_of(result):
    repro = result.failure["repro"]
    assert repro["kernel"], repro["no_cpp"]
    return (result.out / repro["kernel"]).read_text()


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("compile_error", "codegen_error"), ("runtime_error", "runtime_crash"), ("accuracy", "wrong_result")],
)
def test_a_broken_kernel(tmp_path, fault, kind):
    result = on_gpu(tmp_path, "broken_relu", fault)
    assert result.verdict == (kind, "compiler", "forward")
    assert "relu" in result.code() and result.failure["repro"]["ops"] == ["relu"]
    assert result.failure["also_on_cpu"] is False
    assert "@triton.jit" in kernel_of(result) and "torch.compile" not in kernel_of(result)


def test_ptxas_dies_in_the_backward_pass(tmp_path):
    import triton

    real = shlex.quote(str(Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"))
    wrapper = tmp_path / "ptxas"
    wrapper.write_text(f"""#!/bin/sh
for file in "$@"; do
  case "$file" in *.ptx) grep -q 'atom\\.' "$file" && kill -SEGV $$ ;; esac
done
exec {real} "$@"
""")
    wrapper.chmod(0o755)
    result = on_gpu(tmp_path, "recommend", TRITON_PTXAS_PATH=str(wrapper))
    assert result.verdict == ("codegen_segfault", "compiler", "backward")
    assert ".backward()" in result.code() and result.failure["reduction"]["ops_after"] == 1
    assert "atom." in kernel_of(result)
    command = result.failure["repro"]["kernel_run"]
    assert subprocess.run(["sh", "-c", command], cwd=result.out).returncode in (-11, 139)


def test_an_access_out_of_bounds(tmp_path):
    result = on_gpu(tmp_path, "out_of_bounds")
    assert result.verdict == ("runtime_crash", "compiler", "forward")
    assert "embedding" in result.code() and result.failure["repro"]["ops"] == ["embedding"]
    assert "100000000" in kernel_of(result)
    if shutil.which("compute-sanitizer"):
        assert "Invalid __global__ read" in result.failure["cause"]["text"]


def test_cuda_graphs_are_skipped_for_a_mutated_input(tmp_path):
    result = on_gpu(tmp_path, "mutated_input")
    assert result.verdict[:2] == ("mutation_fallback", "compiler")
    assert "total" in result.failure["cause"]["text"]
    assert ".add_(" in result.code() and "reduce-overhead" in result.code()


OWN_KERNEL = """
    import torch, triton
    import triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 16})], key=[])
    @triton.jit
    def halve(source, target, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(target + places, tl.load(source + places) / 2)

    def step(x):
        x, out = x.sin(), torch.empty_like(x)
        halve[lambda meta: (128 // meta["BLOCK"],)](x, out)
        return out.exp()

    def no_kernels(graph):
        if any("triton_kernel" in str(node.target) for node in graph.nodes):
            raise NotImplementedError("planted fault")

    torch.compile(step, options={"post_grad_custom_pre_pass": no_kernels})(torch.ones(128, device="cuda"))
"""


def test_a_kernel_of_the_users_is_rebuilt_from_its_source(tmp_path):
    result = triage(tmp_path, write_program(tmp_path, OWN_KERNEL))
    assert result.failure["repro"]["form"] == "dynamo"
    assert "@triton.jit" in result.code() and "halve[(2,)](" in result.code() and "BLOCK=64" in result.code()
    assert not any(word in result.code() for word in ("autotune", ".sin(", ".exp("))


def test_reading_an_overwritten_output_is_the_users_mistake(tmp_path):
    program = """
        import torch
        step = torch.compile(lambda x: x.sin(), mode="reduce-overhead")
        print(torch.cat([step(torch.ones(2, device="cuda")) for _ in range(4)]))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.failure["blame"] == "user" and result.failure["issue"] is None


def test_the_order_of_attention_kernels_and_the_chosen_libraries_reach_the_repro(tmp_path):
    program = """
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        def backend(graph, inputs):
            query = torch.ones(1, 1, 8, 64, device="cuda", dtype=torch.half)
            uses_math = torch._fused_sdp_choice(query, query, query) == 0
            blas, linalg = torch.backends.cuda.preferred_blas_library(), torch.backends.cuda.preferred_linalg_library()
            uses_both = (blas.name, linalg.name) == ("Cublaslt", "Cusolver")
            if uses_math and torch.backends.cuda.flash_sdp_enabled() and uses_both:
                raise NotImplementedError("planted fault")
            return graph

        x = torch.ones(1, 1, 8, 64, device="cuda", dtype=torch.half)
        torch.nn.functional.scaled_dot_product_attention(x, x, x)
        torch.backends.cuda.preferred_blas_library("cublaslt")
        torch.backends.cuda.preferred_linalg_library("cusolver")
        with sdpa_kernel([SDPBackend.MATH, SDPBackend.FLASH_ATTENTION], set_priority=True):
            torch.compile(lambda x: x.sin(), backend=backend)(x)
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert (result.failure["repro"]["form"], result.failure["repro"]["verified"]) == ("dynamo", True)
    assert all(text in result.code() for text in ("_set_sdp_priority_order([0, 1,", '("cublaslt")', '("cusolver")'))


def test_source_that_fails_on_any_device_gets_a_repro_for_the_cpu(tmp_path):
    program = """
        import torch

        def loss_of(x):
            weight = x.new_zeros(3, requires_grad=True)
            return (x * weight).sum()

        torch.compile(loss_of)(torch.ones(3, device="cuda")).backward()
    """
    result = triage(tmp_path, write_program(tmp_path, program), "--jobs", "4")
    assert result.failure["repro"]["verified"] and "cuda" not in result.code()
