"""Writes the log of one small failure after another into logs/."""

import os
import traceback

import torch
from torch._inductor.exc import CppCompileError
from torch.utils.flop_counter import FlopCounterMode

x = torch.ones(3)


def whole(function, *arguments):
    torch.compile(function, backend="eager", fullgraph=True)(*arguments or [x])


def failing(error, name="backend"):
    def backend(graph, inputs):
        raise error

    backend.__name__ = name
    torch.compile(lambda x: x + 1, backend=backend)(x)


def clip(h):
    if h.max() > 3:
        h = h / 2
    return h


def check(h):
    raise ValueError("too short")


def scale(h, unit):
    return h * len(unit)


def recompile():
    with torch._dynamo.config.patch(recompile_limit=1):
        for unit in ("m", "km"):
            torch.compile(scale, backend="eager")(x, unit)


def suppress():
    with torch._dynamo.config.patch(suppress_errors=True):
        failing(NotImplementedError("no kernel for add"))


def watched():
    with FlopCounterMode(display=False):
        whole(lambda h: h + 1)


class Fixed(torch.nn.Module):
    def forward(self, h):
        return h.view(3)


CASES = {
    "branch": lambda: whole(clip),
    "observed": lambda: whole(check),
    "non_tensor": lambda: whole(lambda h: h.to(torch.result_type(h, h))),
    "fake_tensor": lambda: whole(lambda h: h @ torch.ones(4)),
    "no_frames": watched,
    "recompile": recompile,
    "suppressed": suppress,
    "backend": lambda: failing(KeyError("buf3")),
    "use_aoti": lambda: failing(ValueError("no package"), "aotinductor"),
    "no_compiler": lambda: failing(RuntimeError("Failed to find C++ compiler. Please specify via CXX")),
    "undeclared": lambda: failing(CppCompileError(["g++"], "k.cpp:9:4: error: 'tmp7' was not declared in this scope")),
    "constraint": lambda: torch.export.export(Fixed(), (x,), dynamic_shapes=({0: torch.export.Dim("rows")},)),
    "no_grad_fn": lambda: x.sum().backward(),
    "own_error": lambda: {}["rate"],
}

for name, case in CASES.items():
    torch.compiler.reset()
    with open(f"logs/{name}.log", "w") as log:
        os.dup2(log.fileno(), 2)
        try:
            case()
        except Exception:
            traceback.print_exc()
