"""Runs a repro and writes down what it does below Python: ATen calls, generated kernels and toolchain commands."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import runpy
import sys
from typing import Any, Callable, Iterator

import torch

from . import compat, compat_native, libtorch, outcomes, values

LONGEST_LITERAL = 256
ENUMS = (torch.dtype, torch.device, torch.layout, torch.memory_format)


class Trace:
    def __init__(self, report: str, autograd: bool) -> None:
        self.autograd = autograd
        self.file = os.open(report, os.O_WRONLY | os.O_CREAT)
        self.ids: dict[tuple[Any, ...], int] = {}
        self.held: list[Any] = []  # so that no address is used twice
        self.storages: dict[int, int] = {}
        self.leaves: set[int] = set()
        self.busy = False

    def write(self, event: str, **fields: Any) -> None:
        os.write(self.file, (json.dumps({"event": event, **fields}) + "\n").encode())

    def add(self, tensor: torch.Tensor) -> dict[str, Any]:
        """Assigning to `.data`, as Module.to() does, makes another tensor of the same object."""
        dense = tensor.layout == torch.strided
        storage = compat.storage_id(tensor) if dense else compat_native.identity(tensor)
        self.held.append((tensor, tensor.untyped_storage() if dense else None))
        key = self.ids.setdefault((compat_native.identity(tensor), storage), len(self.ids))
        return {"tensor": key, "storage": self.storages.setdefault(storage, key), "dtype": str(tensor.dtype)[6:]}

    def refer(self, tensor: torch.Tensor) -> dict[str, Any]:
        """A tensor that no op has made is a view that generated code took, or a constant."""
        count, added = len(self.ids), self.add(tensor)
        is_new = len(self.ids) > count
        if self.autograd and isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction):
            self.write("unwritable", reason="it goes through an autograd.Function")
        if is_new:
            fields = {"value": values.describe(tensor), "offset": tensor.storage_offset()}
            if added["storage"] == added["tensor"] and tensor.numel() <= LONGEST_LITERAL and not tensor.is_complex():
                fields["elements"] = [repr(element) for element in tensor.detach().reshape(-1).tolist()]
            self.write("given", results=[added], **fields)
        if tensor.requires_grad and tensor.is_leaf and added["tensor"] not in self.leaves:
            self.leaves.add(added["tensor"])
            self.write("leaf", args=[added])
        return added

    def encode(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.refer(value)
        if isinstance(value, (list, tuple)):
            return [self.encode(item) for item in value]
        if isinstance(value, float):
            return {"float": repr(value)}
        if isinstance(value, ENUMS):
            return {type(value).__name__: str(value).replace("torch.", "")}
        return value if isinstance(value, (bool, int, str, type(None))) else {"unknown": type(value).__name__}

    @contextlib.contextmanager
    def opaque(self) -> Iterator[None]:
        """Leaves out the ops that a step is made of."""
        before, self.busy = self.busy, True
        try:
            yield
        finally:
            self.busy = before

    def step(self, event: str, call: Callable[[], Any], describe: Callable[[], dict[str, Any]]) -> Any:
        """A step is written before it is taken, and `done` after, so that the last one shows what failed."""
        if self.busy:
            return call()
        with self.opaque():
            self.write(event, **describe())
            result = call()
            results = [self.add(item) if torch.is_tensor(item) else None for item in outcomes.flat(result)]
            self.write("done", results=results if any(results) else [], list=isinstance(result, list))
        return result

    def op(self, func: Any, args: Any, kwargs: Any) -> Any:
        # A backward pass starts from ones_like(loss), which would seem to need all that computed the loss.
        if func is torch.ops.aten.ones_like.default and args[0].dim() == 0 and kwargs.get("dtype") is None:
            func, args, kwargs = torch.ops.aten.ones.default, ([],), {"dtype": args[0].dtype, "device": args[0].device}

        def describe() -> dict[str, Any]:
            described = compat_native.describe_call(func, args, kwargs)
            for argument in described["args"]:
                argument["value"] = self.encode(argument["value"])
            return {**described, "grad": torch.is_grad_enabled()}

        return self.step("op", lambda: func(*args, **kwargs), describe)

    def kernel(self, call: Callable[[], Any], args: Any, fields: dict[str, Any]) -> Any:
        return self.step("kernel", call, lambda: {"args": self.encode(args), **fields})

    def audit(self, event: str, details: Any) -> None:
        if event == "subprocess.Popen" and not isinstance(details[1], (str, bytes)):
            argv = [os.fsdecode(word) for word in details[1]]
            for word in argv[1:]:
                if word.endswith((".cpp", ".ptx")) and os.path.isfile(word):
                    with open(word, errors="replace") as file:
                        self.write("command", argv=argv, file=word, text=file.read())


def _watch_python(trace: Trace, autograd: bool) -> None:
    seed, assert_close, backward, grad = (
        torch.manual_seed,
        torch.testing.assert_close,
        torch.autograd.backward,
        torch.autograd.grad,
    )

    def manual_seed(number: int) -> Any:
        trace.write("seed", seed=int(number))
        return seed(number)

    def compare(got: Any, expected: Any, **options: Any) -> None:
        with trace.opaque():
            for pair in zip(outcomes.flat(got), outcomes.flat(expected)):
                try:
                    assert_close(*pair, **options)
                except AssertionError:
                    rtol, atol = compat_native.tolerances(pair[1], options)
                    nan = bool(options.get("equal_nan"))
                    trace.write("compare", args=trace.encode(pair), rtol=rtol, atol=atol, equal_nan=nan)
                    raise

    def autograd_step(event: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            def describe() -> dict[str, Any]:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
                names = ("outputs", "grad_outputs") if event == "grad" else ("tensors", "grad_tensors")
                lists = [[t for t in outcomes.flat(given.get(name)) if t is not None] for name in (*names, "inputs")]
                create = bool(given.get("create_graph"))
                retain = create if given.get("retain_graph") is None else bool(given["retain_graph"])
                return {"args": trace.encode(lists), "flags": [retain, create, bool(given.get("allow_unused"))]}

            return trace.step(event, lambda: function(*args, **kwargs), describe)

        return call

    torch.manual_seed, torch.testing.assert_close = manual_seed, compare
    if autograd:
        torch.autograd.backward, torch.autograd.grad = autograd_step("backward", backward), autograd_step("grad", grad)


def run(report: str) -> None:
    """Compiled, the backward pass is traced as the calls that it makes. Uncompiled, it is one step."""
    autograd = os.environ.get("TORCHDYNAMO_DISABLE") == "1"
    trace = Trace(report, autograd)
    trace.write("start", autograd=autograd, **libtorch.describe())
    trace.write("seed", seed=torch.initial_seed())
    _watch_python(trace, autograd)
    sys.addaudithook(trace.audit)
    compat_native.on_kernels(trace.kernel, lambda name, source: trace.write("define", name=name, source=source))
    with compat_native.on_ops(trace.op):
        runpy.run_path(os.path.abspath("repro.py"), run_name="__main__")
