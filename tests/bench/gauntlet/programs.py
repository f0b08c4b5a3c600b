"""The parts of the gauntlet's programs: a library's model, a head on it, and a way to run it."""

import textwrap
from dataclasses import dataclass

WIDTH = 32
SIZES = "hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=48"
DECODER = f"vocab_size=96, {SIZES}, use_cache=False"
NO_DROPOUT = "hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0"
TRANSFORMERS = {
    "gpt2": "vocab_size=96, n_embd=32, n_layer=2, n_head=2, use_cache=False, resid_pdrop=0.0, embd_pdrop=0.0, "
    "attn_pdrop=0.0",
    "bert": f"vocab_size=96, {SIZES}, {NO_DROPOUT}",
    "roberta": f"vocab_size=96, {SIZES}, {NO_DROPOUT}",
    "llama": DECODER,
    "qwen2": f"{DECODER}, num_key_value_heads=1",
    "gemma": f"{DECODER}, num_key_value_heads=1, head_dim=16",
    "gpt_neox": DECODER,
    "phi": DECODER,
}
TIMM = {
    "test_resnet": "",
    "test_convnext": "",
    "test_efficientnet": "",
    "test_vit": ", img_size=32, depth=2",
    "mixer_s16_224": ", img_size=32",
}
FAMILIES = (*TRANSFORMERS, *TIMM)


@dataclass(frozen=True)
class Feature:
    """`body` makes the model's result from `h`, whose sizes are (batch, length, WIDTH)."""

    body: str
    above: str = ""
    trains: bool = False
    needs_gpu: bool = False


FEATURES = {
    "cond": Feature("return torch.cond(h.square().mean() > 0, lambda t: t.tanh() * 2, lambda t: t.sigmoid(), (h,))"),
    "while_loop": Feature(
        "step = lambda i, t: (i + 1, (t * 0.5 + h).erf())\n"
        "start = torch.zeros((), dtype=torch.int64, device=h.device)\n"
        "return torch.while_loop(lambda i, t: i < 3, step, (start, torch.zeros_like(h)))[1]"
    ),
    "scan": Feature(
        "advance = lambda state, now: (state * 0.5 + now, (state - now).atan())\n"
        "return scan(advance, torch.zeros_like(h[0]), h)[1]",
        "from torch._higher_order_ops.scan import scan",
    ),
    "flex_attention": Feature(
        "q = h.unflatten(-1, (2, 16)).transpose(1, 2).contiguous()\n"
        "slope = lambda score, b, head, row, column: score - 0.1 * (row - column)\n"
        "causal = lambda b, head, row, column: row >= column\n"
        "mask = create_block_mask(causal, None, None, h.shape[1], h.shape[1], device=h.device)\n"
        "return flex_attention(q, q.flip(2), q * 2, score_mod=slope, block_mask=mask).relu()",
        "from torch.nn.attention.flex_attention import create_block_mask, flex_attention",
    ),
    "vmap_of_grad": Feature(
        "energy = lambda row: (row.softmax(-1) * row.sin()).sum()\nreturn torch.func.vmap(torch.func.grad(energy))(h)"
    ),
    "autograd_function": Feature(
        "return Squash.apply(h) + h",
        """
        class Squash(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x.atan()

            @staticmethod
            def backward(ctx, upstream):
                return upstream / (1 + ctx.saved_tensors[0].square())
        """,
        trains=True,
    ),
    "custom_op": Feature(
        "return compand(h).cumsum(1)",
        """
        @torch.library.custom_op("audio::compand", mutates_args=())
        def compand(x: torch.Tensor) -> torch.Tensor:
            return x.sign() * x.abs().log1p()

        compand.register_fake(lambda x: torch.empty_like(x))
        """,
    ),
    "triton_kernel": Feature(
        "h = h.contiguous()\nout = torch.empty_like(h)\nhalve[(h.numel() // 32,)](h, out, BLOCK=32)\nreturn out.exp()",
        """
        import triton
        import triton.language as tl

        @triton.jit
        def halve(source, target, BLOCK: tl.constexpr):
            places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(target + places, tl.load(source + places) / 2)
        """,
        needs_gpu=True,
    ),
    "data_dependent": Feature(
        "rows = h.flatten(0, 1)\nkept = rows[torch.arange(len(rows), device=h.device) % 3 > 0]\n"
        "torch._check(kept.shape[0] > 1)\nreturn kept.log_softmax(-1).mean(0)",
        "torch._dynamo.config.capture_dynamic_output_shape_ops = True",
    ),
    "dtensor": Feature(
        "shards = DTensor.from_local(h, mesh, [Shard(0)])\n"
        "return (shards @ mixing).tanh().redistribute(mesh, [Replicate()]).to_local()",
        """
        from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, init_device_mesh

        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh(device, (1,))
        mixing = distribute_tensor(torch.randn(32, 32) / 6, mesh)
        """,
    ),
    "nested": Feature(
        "return F.silu(F.linear(ragged, h[0, :1].expand(4, 32))).values()",
        "ragged = torch.nested.nested_tensor([torch.randn(n, 32) for n in (3, 5)], layout=torch.jagged, device=device)",
    ),
}
PLAIN = Feature("return h")

TRAINING = """
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    def step(function, x):
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled={autocast}):
            out = function(x)
        (out.float() * torch.linspace(-1, 2, out.numel(), device=device).view(out.shape)).mean().backward()
        return [out.detach(), torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])]
    compiled, x = torch.compile(model{options}), batch(2)
    compare(step(compiled, x), step(model, x))
    optimizer.step()
"""
INFERENCE = """
    compiled = torch.compile(model.eval(){options})
    with torch.no_grad():
        for x in map(batch, {batches}):
            compare([compiled(x)], [model(x)])
"""
EXPORT = """
    x = batch(3)
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        program = torch.export.export(model.eval(), (x,), dynamic_shapes={shapes}{options})
        package = torch._inductor.aoti_compile_and_package(program, package_path=folder + "/model.pt2")
        compare([torch._inductor.aoti_load_package(package)(x)], [model(x)])
"""
OPTIMIZER = """
    twin = copy.deepcopy(model)
    def update(network, step):
        network(x).square().mean().backward()
        before = torch.cat([p.detach().flatten() for p in network.mix.parameters()])
        step()
        return [torch.cat([p.detach().flatten() for p in network.mix.parameters()]) - before]
    x, (ours, theirs) = batch(2), [torch.optim.RMSprop(one.mix.parameters(), momentum=0.9) for one in (model, twin)]
    compare(update(model, torch.compile(ours.step)), update(twin, theirs.step))
"""
WAYS = ("inference", "training", "autocast", "dynamic", "checkpointing", "export", "dynamic_export", "optimizer")

# What Dynamo refuses, and what a repro of it has to hold.
REFUSALS = {
    "branch": ("if h.abs().max() > 1e4:\n    h = h / 2", r"\bif\b|\bwhile\b"),
    "printing": ('print("peak", h.max())', r"print\("),
    "checksum": ('h = h * (1 + zlib.crc32(b"salt") % 2)', "crc32"),
    "loop_on_data": ("while h.abs().max() > 1e4:\n    h = h / 2", r"\bif\b|\bwhile\b"),
    "open_file": ('with open(os.devnull, "w") as log:\n    log.write("step")', r"open\("),
}


def trains(way):
    return way in ("training", "autocast", "checkpointing") or FEATURES.get(way, PLAIN).trains


def _backbone(family):
    if family in TRANSFORMERS:
        return f"""
            import transformers

            config = transformers.AutoConfig.for_model("{family}", {TRANSFORMERS[family]})
            backbone = transformers.AutoModel.from_config(config)
            features = lambda backbone, x: backbone(input_ids=x).last_hidden_state
            batch = lambda n: torch.randint(3, 96, (n, 12), device=device)
        """
    return f"""
        import timm

        backbone = timm.create_model("{family}", num_classes=4 * {WIDTH}{TIMM[family]})
        features = lambda backbone, x: backbone(x).unflatten(1, (4, {WIDTH}))
        batch = lambda n: torch.randn(n, 3, 32, 32, device=device)
    """


def _driver(way, whole):
    options = ", fullgraph=True" * whole
    if way.endswith("export"):
        shapes = '({0: torch.export.Dim("batch", min=2, max=64)},)' if way == "dynamic_export" else "None"
        return EXPORT.format(shapes=shapes, options=", strict=True" * whole)
    if way == "optimizer":
        return OPTIMIZER
    if trains(way):
        return TRAINING.format(autocast=way == "autocast", options=options)
    return INFERENCE.format(options=options, batches=[2, 3] if way == "dynamic" else [2])


def _refusing(refusal, place):
    """Puts the construct behind one of the model's own layers, and so some calls deep in the library."""
    return f"""
        class Monitored(nn.Module):
            def __init__(self, layer):
                super().__init__()
                self.layer = layer

            def inspect(self, h):
{textwrap.indent(REFUSALS[refusal][0], " " * 16)}
                return h

            def forward(self, *args):
                return self.inspect(self.layer(*args))

        layers = [name for name, layer in model.named_modules() if "Norm" in type(layer).__name__]
        owner, _, name = layers[{place} % len(layers)].rpartition(".")
        setattr(model.get_submodule(owner), name, Monitored(model.get_submodule(f"{{owner}}.{{name}}")))
    """


def program_text(family, way, device, asserts, refusal=None, place=0):
    """It prints how far the compiled results are from eager, and with `asserts` fails if that is far."""
    feature = FEATURES.get(way, PLAIN)
    run = "torch.utils.checkpoint.checkpoint(features, self.backbone, x, use_reentrant=False)"
    parts = [
        f"""
        import copy, os, tempfile, zlib

        import torch
        import torch.nn.functional as F
        import torch.utils.checkpoint
        from torch import nn

        device = "{device}"
        torch.manual_seed(0)
        """,
        _backbone(family),
        feature.above,
        f"""
        class Network(nn.Module):
            def __init__(self):
                super().__init__()
                self.backbone, self.mix = backbone, nn.Linear({WIDTH}, {WIDTH})

            def head(self, h):
{textwrap.indent(feature.body, " " * 16)}

            def forward(self, x):
                return self.head(self.mix({run if way == "checkpointing" else "features(self.backbone, x)"}))

        def compare(results, expected):
            for got, wanted in zip(results, expected):
                error = ((got.float() - wanted).norm() / wanted.float().norm()).nan_to_num(1).item()
                print("relative error", error)
                assert error < {tolerance(way) if asserts else 'float("inf")'}, "the compiled model is off"

        model = Network().to(device)
        """,
        _refusing(refusal, place) if refusal else "",
        _driver(way, whole=refusal is not None),
    ]
    return "\n\n".join(textwrap.dedent(part).strip() for part in parts if part) + "\n"


def tolerance(way):
    return 0.3 if way == "autocast" else 0.05
