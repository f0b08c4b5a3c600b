"""Constructor calls for the modules that are made of other modules, and so do not print their own arguments."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Dict, Tuple

import torch

from .names import is_installed

Call = Tuple[Tuple[Any, ...], Dict[str, Any]]  # the positional arguments and the keywords


def _attention(module: Any) -> Call:
    keywords = {
        "dropout": module.dropout,
        "bias": module.in_proj_bias is not None,
        "add_bias_kv": module.bias_k is not None,
        "add_zero_attn": module.add_zero_attn,
        "batch_first": module.batch_first,
        **{key: getattr(module, key) for key in ("kdim", "vdim") if getattr(module, key) != module.embed_dim},
    }
    return (module.embed_dim, module.num_heads), keywords


def _transformer_layer(module: Any) -> Call:
    attention = module.self_attn
    keywords = {
        "dropout": module.dropout.p,
        "activation": module.activation,
        "layer_norm_eps": module.norm1.eps,
        "batch_first": attention.batch_first,
        "norm_first": module.norm_first,
        "bias": module.linear1.bias is not None,
    }
    return (attention.embed_dim, attention.num_heads, module.linear1.out_features), keywords


def _transformer_stack(module: Any) -> Call:
    return (module.layers[0], module.num_layers), {"norm": module.norm}


CONSTRUCTORS: dict[type, Callable[[Any], Call]] = {
    torch.nn.MultiheadAttention: _attention,
    torch.nn.TransformerEncoderLayer: _transformer_layer,
    torch.nn.TransformerDecoderLayer: _transformer_layer,
    torch.nn.TransformerEncoder: _transformer_stack,
    torch.nn.TransformerDecoder: _transformer_stack,
}


def constructor_call(module: Any, kind: type) -> Call | None:
    """Without the keywords that have their defaults."""
    if kind not in CONSTRUCTORS:
        return None
    args, keywords = CONSTRUCTORS[kind](module)
    usual = inspect.signature(kind).parameters
    return args, {key: value for key, value in keywords.items() if value != usual[key].default}


def configuration(module: Any) -> dict[str, Any] | None:
    """The keywords that make the configuration of a model which is built from nothing else, as transformers' are."""
    config: Any = vars(module).get("config")
    if not hasattr(config, "to_diff_dict"):
        return None
    if [p.name for p in inspect.signature(type(module)).parameters.values() if p.default is p.empty] != ["config"]:
        return None
    usual = inspect.signature(type(config)).parameters
    keywords = {
        key: value
        for key, value in config.to_diff_dict().items()
        # A size is spelled out even where it is the default, so that it can be made smaller.
        if key in usual and (value != usual[key].default or type(value) is int) and len(repr(value)) < 200
    }
    for key in ("architectures", "transformers_version", "dtype", "id2label", "label2id"):
        keywords.pop(key, None)
    return {**keywords, "attn_implementation": getattr(config, "_attn_implementation", None)}


def added_modules(model: Any) -> dict[str, Any]:
    """The user's own layers in a library's model, by their paths. Its constructor would not make them."""
    found: dict[str, Any] = {}
    for path, module in model.named_modules() if is_installed(type(model).__module__) else ():
        if not is_installed(type(module).__module__) and not any(path.startswith(outer + ".") for outer in found):
            found[path] = module
    return found
