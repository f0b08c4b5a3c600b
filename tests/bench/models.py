"""Library models with random weights, healthy and with faults planted in Inductor. Needs timm, torchvision and
transformers. Each call of a compiled model comes from a file name of its own, by which a report tells them apart."""

import argparse
import random
import re

import torch
import torch._inductor.compile_fx

SMALL = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 256}
DEEP = {**SMALL, "num_hidden_layers": 12, "hidden_size": 256, "intermediate_size": 512}
# Without these, the residual branches of a new model have no effect on its result.
TIMM = {
    "resnet18": {"zero_init_last": False},
    "convnext_atto": {"ls_init_value": 0.5},
    "vit_tiny_patch16_224": {"img_size": 64, "depth": 4},
}
TORCHVISION = ("squeezenet1_1", "vgg11")
# Each with its head, its sizes and the length of its input.
TRANSFORMERS = {
    "llama": ("AutoModelForCausalLM", DEEP, 512),
    "gpt2": ("AutoModelForCausalLM", {"n_layer": 12, "n_embd": 256, "n_head": 4}, 512),
    "qwen2": ("AutoModelForCausalLM", {**SMALL, "num_key_value_heads": 2}, 128),
    "gpt_neox": ("AutoModelForCausalLM", SMALL, 128),
    "bert": ("AutoModelForMaskedLM", SMALL, 128),
}
NAMES = (*TRANSFORMERS, *TIMM, *TORCHVISION)
FAULTS = [(phase, size) for phase in ("forward", "backward") for size in (0.01, 0.1, 1.0)]
LAYERS = re.compile(r"linear|addmm|conv2d|layer_norm|batch_norm|gelu|silu|relu|tanh|scaled_dot_product_attention")

active = None


@torch.library.custom_op("planted::spoil", mutates_args=())
def spoil(x: torch.Tensor, fault: int, phase: str) -> torch.Tensor:
    """Every second element is too large by the fault's size, and the others too small. A norm would undo a factor."""
    size = FAULTS[fault][1] if fault == active and phase == FAULTS[fault][0] else 0
    signs = (torch.arange(x.numel(), device=x.device) % 2 * 2 - 1).view(x.shape)
    return torch.empty_like(x).copy_(x * (1 + size * signs))


spoil.register_fake(lambda x, fault, phase: torch.empty_like(x))
spoil.register_autograd(
    lambda context, gradient: (spoil(gradient, context.fault, "backward"), None, None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "fault", inputs[1]),
)


def plant(seed):
    """Gives each fault a layer of the model. All are compiled in and one is active, so that Inductor's cache serves."""
    compile_fx, sites = torch._inductor.compile_fx.compile_fx, []

    def faulty(module, *args, **kwargs):
        nodes = {node.name: node for node in module.graph.nodes}
        if not sites:
            layers = [name for name, node in nodes.items() if LAYERS.fullmatch(getattr(node.target, "__name__", ""))]
            sites.extend(random.Random(seed).sample(layers, len(FAULTS)))
            print("sites:", *(nodes[name].target.__name__ for name in sites), flush=True)
        for fault, name in enumerate(sites):
            if node := nodes.get(name):
                with module.graph.inserting_after(node):
                    added = module.graph.call_function(torch.ops.planted.spoil.default, (node, fault, "forward"))
                added.meta.update(node.meta)
                node.replace_all_uses_with(added, lambda user, added=added: user is not added)
        module.recompile()
        return compile_fx(module, *args, **kwargs)

    torch._inductor.compile_fx.compile_fx = faulty
    return sites


def build(name, dtype, device):
    """The model and its input. Language models have weights of the dtype, and the others run under autocast."""
    if name in TRANSFORMERS:
        import transformers

        head, sizes, length = TRANSFORMERS[name]
        config = transformers.AutoConfig.for_model(name, vocab_size=1000, use_cache=False, **sizes)
        model = getattr(transformers, head).from_config(config).to(device, dtype)
        return model, lambda: torch.randint(1000, (2, length), device=device)
    if name in TIMM:
        import timm

        model = timm.create_model(name, **TIMM[name])
    else:
        import torchvision

        model = torchvision.models.get_model(name)
    return model.to(device), lambda: torch.randn(8, 3, 64, 64, device=device)


def main():
    global active
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("precision", choices=["float32", "bfloat16"])
    parser.add_argument("device")
    parser.add_argument("state", choices=["healthy", "faulty"])
    parser.add_argument("seed", type=int)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    model, batch = build(args.name, getattr(torch, args.precision), args.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    autocast = args.precision == "bfloat16" and args.name not in TRANSFORMERS

    def call(label, trains, steps=1):
        torch._dynamo.reset()
        names = {"compiled": torch.compile(model.train(trains)), "batch": batch}
        for _ in range(steps):
            with torch.set_grad_enabled(trains), torch.autocast(args.device, torch.bfloat16, enabled=autocast):
                result = eval(compile("compiled(batch())", label, "eval"), names)
            if trains:
                optimizer.zero_grad()
                getattr(result, "logits", result).float().logsumexp(-1).mean().backward()
                optimizer.step()

    if args.state == "healthy":
        call("inference", trains=False, steps=3)
        call("training", trains=True, steps=5)
        return
    sites = plant(f"{args.seed} {args.name}")
    for active, (phase, size) in enumerate(FAULTS):
        if active and phase != FAULTS[active - 1][0]:
            sites.clear()
        # Without gradients, which would give a fault of the forward pass many more chances to show.
        call(f"{phase} {size}", trains=phase == "backward")


if __name__ == "__main__":
    main()
