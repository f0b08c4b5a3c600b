"""What a call gave, in the form in which it is compared, and the numbers that torchtriage sets for comparing."""

from __future__ import annotations

import functools
import json
import os
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

import torch

PLAIN = (bool, int, float, complex, str, type(None), torch.dtype, torch.device, torch.Size)
KINDS = {"output": "outputs", "input": "inputs", "gradient": "gradients"}


class Uncheckable(Exception):
    """Its text completes "A graph was not fully checked: "."""


@functools.lru_cache(maxsize=None)
def rule() -> dict[str, float]:
    return json.loads(os.environ["TORCHTRIAGE_CHECK"])


@dataclass
class Outcome:
    """`inputs` and `gradients` have one entry for each argument. `stood_in` counts the custom ops that did not run."""

    outputs: list[Any]
    inputs: Sequence[Any]
    gradients: Sequence[Any] = ()
    drew: bool = False
    stood_in: Mapping[str, int] = field(default_factory=dict)

    def value(self, what: str, index: int) -> Any:
        values = getattr(self, KINDS[what])
        return values[index] if index < len(values) else None


def flat(value: Any) -> list[Any]:
    """The tensors and plain values in a result, in order. Other objects stand as their type's name."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flat(item)]
    return [value if isinstance(value, (torch.Tensor, *PLAIN)) else type(value).__name__]


def parts_of(wrapper: Any) -> dict[str, Any]:
    """The tensors inside a tensor subclass."""
    return {name: getattr(wrapper, name) for name in wrapper.__tensor_flatten__()[0]}
