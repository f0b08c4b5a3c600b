"""Models with one ReLU each. PyTorch's own test switch then breaks the code that Inductor generates for it."""

import argparse

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    def __init__(self, width, activation, breaks):
        super().__init__()
        self.before_attention, self.before_feed = nn.LayerNorm(width), nn.LayerNorm(width)
        self.into_heads, self.from_heads = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.activation, self.breaks = activation, breaks

    def forward(self, x):
        heads = self.into_heads(self.before_attention(x)).unflatten(-1, (12, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(*heads.chunk(3, dim=1), is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        if self.breaks and x.isnan().any():
            raise ValueError("the activations have diverged")
        return x + self.down(self.activation(self.up(self.before_feed(x))))


def decoder(layers, width, breaks=False):
    stack = [Layer(width, F.relu if i == layers * 2 // 3 else F.gelu, breaks) for i in range(layers)]
    return nn.Sequential(nn.Embedding(256, width), *stack, nn.Linear(width, 256)), torch.randint(256, (4, 32))


def resnet50():
    import timm

    model = timm.create_model("resnet50", act_layer=nn.SiLU, zero_init_last=False)
    model.layer3[2].act2 = nn.ReLU()
    return model, torch.randn(4, 3, 96, 96)


def transformer(name):
    import transformers

    config = transformers.AutoConfig.for_model(name, use_cache=False)
    config.update({key: 0.0 for key in config.to_dict() if key.endswith(("pdrop", "dropout_prob"))})
    model = transformers.AutoModel.from_config(config)
    if name == "gpt2":
        model.h[8].mlp.act = nn.ReLU()
    else:
        model.encoder.layer[8].intermediate.intermediate_act_fn = nn.ReLU()
    return model, torch.randint(1000, (2, 32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["decoder", "breaks", "resnet50", "gpt2", "bert"])
    parser.add_argument("fault", choices=["compile_error", "runtime_error", "accuracy", "none"])
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--steps", type=int, default=0, help="train for this many steps")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.fault != "none":
        generator = "cpp" if args.device == "cpu" else "triton"
        getattr(torch._inductor.config, generator).inject_relu_bug_TESTING_ONLY = args.fault

    torch.manual_seed(0)
    if args.model in ("decoder", "breaks"):
        model, batch = decoder(args.layers, args.width, args.model == "breaks")
    else:
        model, batch = resnet50() if args.model == "resnet50" else transformer(args.model)
    model, batch = model.to(args.device).train(args.steps > 0), batch.to(args.device)
    compiled = torch.compile(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4) if args.steps else None
    for step in range(max(args.steps, 1)):
        with torch.set_grad_enabled(args.steps > 0):
            result = compiled(batch)[0]
        if step == 0:
            with torch.no_grad():
                torch.testing.assert_close(result, model(batch)[0], rtol=1e-2, atol=1e-2)
        if optimizer:
            result.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()


if __name__ == "__main__":
    main()
