"""Source for those of PyTorch's objects that only a public function can make: meshes, groups, masks, kernels."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Callable

import torch

from . import compat

if TYPE_CHECKING:
    from .names import Names

# A script gets the group if it mentions any of these.
GROUP = "init_device_mesh|torch.distributed.group|torch.ops._c10d_functional"


def join_group(names: Names, alone: bool = False) -> None:
    """A fake group lets one process stand for all ranks, though its collectives move no data."""
    distributed = torch.distributed
    size = 1 if alone else compat.ranks()
    arguments = '"gloo", store=torch.distributed.HashStore(), rank=0, world_size=1'
    if size > 1:
        names.import_from("torch.testing._internal.distributed.fake_pg", "FakeStore")
        arguments = f'"fake", store=FakeStore(), rank={distributed.get_rank()}, world_size={size}'
    names.definitions.setdefault(GROUP, f"torch.distributed.init_process_group({arguments})")


def distributed_name(names: Names, name: str) -> str:
    """Before 2.5 the module had a private name."""
    module = "torch.distributed._tensor" if torch.__version__ < (2, 5) else "torch.distributed.tensor"
    return names.import_from(module, name)


def mesh_named(names: Names, name: str, device: str, shape: tuple[int, ...], more: str = "") -> str:
    join_group(names)
    maker = names.import_from("torch.distributed.device_mesh", "init_device_mesh")
    return names.define(name, f'{name} = {maker}("{device}", {shape}{more})')


def _root_of(mesh: Any) -> Any:
    if hasattr(mesh, "_get_root_mesh"):
        return mesh._get_root_mesh()
    meshes = torch.distributed.device_mesh._mesh_resources
    return (getattr(meshes, "get_root_mesh", None) or meshes.get_parent_mesh)(mesh) or mesh


def _mesh(mesh: Any, names: Names) -> str:
    root, parts = _root_of(mesh), mesh.mesh_dim_names
    if root is not mesh and parts and set(parts) < set(root.mesh_dim_names or ()):
        return f"{_mesh(root, names)}[{names.of(parts[0] if len(parts) == 1 else parts)}]"
    shape = tuple(mesh.shape)
    name = "mesh" if shape == (torch.distributed.get_world_size(),) else "mesh_" + "x".join(map(str, shape))
    return mesh_named(names, name, mesh.device_type, shape, f", mesh_dim_names={names.of(parts)}" if parts else "")


def _placement(placement: Any, names: Names) -> str:
    if placement.is_replicate():
        return distributed_name(names, "Replicate") + "()"
    if placement.is_partial():
        reduction = "" if placement.reduce_op == "sum" else names.of(placement.reduce_op)
        return f"{distributed_name(names, 'Partial')}({reduction})"
    return f"{distributed_name(names, 'Shard')}({placement.dim})"


def _group(_group: Any, names: Names) -> str:
    join_group(names)
    return "torch.distributed.group.WORLD"


def _block_mask(mask: Any, names: Names) -> str:
    batch, heads, *lengths = mask.shape
    sizes = ", ".join(map(str, [batch if batch > 1 else None, heads if heads > 1 else None, *lengths]))
    maker = names.import_from("torch.nn.attention.flex_attention", "create_block_mask")
    return f'{maker}({names.of(mask.mask_mod)}, {sizes}, device="{mask.kv_indices.device.type}")'


def _dimension_hint(hint: Any, _names: Names) -> str:
    bounds = [f"{key}={getattr(hint, key)}" for key in ("min", "max") if getattr(hint, key, None) is not None]
    return "torch.export.Dim." + getattr(hint, "type", hint).name + (f"({', '.join(bounds)})" if bounds else "")


def _kernel(kernel: Any, names: Names) -> str:
    """Its function's source has the decorators that made it, the innermost last. Autotuning may add one of its own."""
    layers = 0
    while not inspect.isfunction(kernel):
        kernel, layers = kernel.fn, layers + 1
    return names.of_decorated(kernel, layers)


# By the name of the object's class, or of one of its bases.
MAKERS: dict[str, Callable[[Any, Names], str]] = {
    "DeviceMesh": _mesh,
    "Placement": _placement,
    "ProcessGroup": _group,
    "BlockMask": _block_mask,
    "_DimHint": _dimension_hint,
    "KernelInterface": _kernel,
}


def maker_of(value: Any) -> Callable[[Any, Names], str] | None:
    kinds = (kind for kind in type(value).__mro__ if str(kind.__module__).startswith(("torch.", "triton.")))
    return next((MAKERS[kind.__name__] for kind in kinds if kind.__name__ in MAKERS), None)
