"""Library models with random weights, and a training step for each. Needs timm, torchvision and transformers."""

import argparse

import torch
import torch.nn.functional as F

TIMM = ("resnet18", "vit_tiny_patch16_224", "convnext_atto")
TORCHVISION = ("mobilenet_v3_small", "squeezenet1_1", "shufflenet_v2_x0_5")
TRANSFORMERS = {
    "gpt2": ("AutoModelForCausalLM", {"n_layer": 2, "n_embd": 128, "n_head": 4}),
    "bert": ("AutoModelForMaskedLM", {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 4}),
    "llama": (
        "AutoModelForCausalLM",
        {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 256},
    ),
    "t5": ("AutoModelForSeq2SeqLM", {"num_layers": 1, "d_model": 128, "d_ff": 256, "decoder_start_token_id": 0}),
}
NAMES = (*TIMM, *TORCHVISION, *TRANSFORMERS)


def build(name, device):
    """The model, and a function from it to a loss."""
    if name in TRANSFORMERS:
        import transformers

        head, sizes = TRANSFORMERS[name]
        config = transformers.AutoConfig.for_model(name, vocab_size=1000, use_cache=False, **sizes)
        ids = torch.randint(1000, (4, 32), device=device)
        return getattr(transformers, head).from_config(config), lambda model: model(input_ids=ids, labels=ids).loss
    if name in TIMM:
        import timm

        network = timm.create_model(name, **({"img_size": 64, "depth": 3} if name.startswith("vit") else {}))
    else:
        import torchvision

        network = torchvision.models.get_model(name)
    images, labels = torch.randn(4, 3, 64, 64, device=device), torch.randint(1000, (4,), device=device)
    return network, lambda model: F.cross_entropy(model(images), labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("precision", choices=["float32", "bfloat16"])
    parser.add_argument("device")
    args = parser.parse_args()
    torch.manual_seed(0)
    model, loss_of = build(args.name, args.device)
    compiled = torch.compile(model.to(args.device).train())
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bfloat16"):
            loss = loss_of(compiled)
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
