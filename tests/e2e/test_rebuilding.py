"""The source that the agent writes for a call or a program must do what the original did."""

import collections
import dataclasses
import re
import sys
import textwrap

import pytest
import torch
from harness import ROOT

sys.path.insert(0, str(ROOT / "src/agent"))
from torchtriage_agent.merger import merge
from torchtriage_agent.narrowing import _line_most_like
from torchtriage_agent.recipes import Recipe

device = torch.device("cpu")
REGISTRY = {}


def rebuilt(*values, **options):
    recipe = Recipe(**options)
    sources = [recipe.named(value, "value") for value in values]
    text = "\n".join([*recipe.definitions.values(), f"values = [{', '.join(sources)}]"])
    tensors = recipe.tensors
    text = re.sub(r"__torchtriage_(\d+)__", lambda match: f"torch.ones({tensors[int(match[1])]['sizes']})", text)
    scope = {"torch": torch, "__name__": __name__}
    exec(text, scope)
    return scope["values"]


@dataclasses.dataclass(frozen=True)
class Config:
    scale: int
    history: collections.deque


class Net(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.layer = torch.nn.Linear(2, 2)
        self.loss = torch.nn.MSELoss(reduction="none")

    def move(self, device):
        return device

    def forward(self):
        return self.config.scale, list(self.config.history), device.type, REGISTRY["net"] is type(self)


REGISTRY["net"] = Net


def test_a_module_with_its_config_hook_and_optimizer():
    net = Net(Config(3, collections.deque([1])))
    net.register_forward_hook(lambda module, args, result: (*result, "hooked"))
    copy, optimizer = rebuilt(net, torch.optim.SGD(net.parameters(), lr=0.5))
    assert copy() == (3, [1], "cpu", True, "hooked")
    assert copy.loss.reduction == "none"
    assert optimizer.defaults["lr"] == 0.5 and optimizer.param_groups[0]["params"][0] is copy.layer.weight


def test_closures_defaults_and_wrappers():
    def make(scale):
        count = 10

        def step(x, factor=scale):
            nonlocal count
            count += 1
            return x * factor + count

        return step

    def doubled(function):
        def wrapper(x):
            return 2 * function(x)

        wrapper.__wrapped__ = function
        return wrapper

    (step,) = rebuilt(doubled(make(3)))
    assert [step(1), step(1)] == [28, 30]


class Twice(torch.nn.Module):
    def forward(self, x):
        return 2 * x


def test_a_model_made_from_its_configuration_keeps_the_users_layers():
    import transformers

    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=1, n_embd=4, n_head=1, vocab_size=4))
    model.h[0].mlp.act = Twice()
    (copy,) = rebuilt(model, by_configuration=True)
    assert copy.h[0].mlp.act(3) == 6


def test_a_line_is_found_although_the_script_spells_it_otherwise():
    def halve(h, function):
        h = function(h) + h.abs().max()
        while h.abs().max() > 10000.0:
            h = h / 2

    first = halve.__code__.co_firstlineno
    assert _line_most_like(halve.__code__, "while h.abs().max() > 1e4:  # too large") == first + 2
    assert _line_most_like(halve.__code__, "h = features(h) + h.abs().max()") == first + 1
    assert _line_most_like(halve.__code__, "return self.layer(x)") is None


def test_a_large_table_is_left_out():
    assert rebuilt(collections.defaultdict(int, dict.fromkeys(range(5000))), [1]) == [None, [1]]


def test_a_model_under_fsdp2_is_sharded_again():
    from torch.distributed.fsdp import FSDPModule, fully_shard

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = fully_shard(torch.nn.Sequential(torch.nn.Linear(2, 3)))
    torch.distributed.destroy_process_group()
    (copy,) = rebuilt(model)
    assert isinstance(copy, FSDPModule) and copy(torch.ones(2)).shape == (3,)
    torch.distributed.destroy_process_group()


CONFIG = """
    from math import floor as cut
    rate = 3
    class Base:
        rate = 5
    def scaled(x, rate=rate):
        return cut(x * rate)
    if __name__ == "__main__":
        raise SystemExit
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("import pkg.config\ndef f(rate):\n return rate * pkg.config.rate\nresult = f(2)", 6),
        ("from pkg import config\nrate = 1\nresult = rate, config.Base.rate, config.scaled(1.5)", (1, 5, 4)),
        ("from math import ceil as cut\nfrom pkg.config import *\nresult = scaled(0.5)", 1),
        ("from pkg.config import rate\nimport pkg.config as c\nrate += 1\nresult = rate, c.rate", (4, 3)),
        ("from pkg import config\nclass Base:\n rate = 7\nresult = Base.rate, getattr(config, 'Base').rate", (7, 5)),
    ],
)
def test_merged_modules_keep_their_names_apart(program, expected):
    modules = {"__main__": program, "pkg.config": textwrap.dedent(CONFIG)}
    scope = {"__name__": "__main__"}
    exec(merge({name: {"text": text, "package": ""} for name, text in modules.items()}), scope)
    assert scope["result"] == expected
