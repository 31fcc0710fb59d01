"""What PyTorch needs to follow Headrace on mixtures of experts."""

import json

import torch
from safetensors.torch import save_file
from support import tiny_models as tiny
from torch.nn.utils.parametrize import register_parametrization

ROUTERS = (".mlp.gate.weight", ".block_sparse_moe.router.weight")
GRANITE = {
    "router.weight": "router.layer.weight",
    "experts.gate_up_proj": "input_linear.weight",
    "experts.down_proj": "output_linear.weight",
}


def as_published(tensors: dict, folder) -> dict:
    """From the stacks that transformers holds, to the names and shapes of the family's files."""
    family, renamed = json.loads((folder / "config.json").read_text())["model_type"], {}
    mixtral = family == "mixtral"
    gate, up, down = ("w1", "w3", "w2") if mixtral else ("gate_proj", "up_proj", "down_proj")
    for name, tensor in tensors.items():
        if family == "granitemoe":
            scope, _, ending = name.partition(".block_sparse_moe.")
            renamed[f"{scope}.block_sparse_moe.{GRANITE[ending]}" if ending else name] = tensor
            continue
        scope, _, stack = (
            name.replace(".mlp.", ".block_sparse_moe.") if mixtral else name
        ).partition(".experts.")
        if not stack:
            renamed[scope] = tensor
            continue
        parts = [down] if stack == "down_proj" else [gate, up]
        for expert, matrix in enumerate(tensor):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                renamed[f"{scope}.experts.{expert}.{part}.weight"] = rows
    return renamed


class Update(torch.nn.Module):
    """Adds B A to each of the matrices that a router or a stack is made of."""

    def __init__(self, pairs, scale):
        super().__init__()
        self.pairs, self.scale = pairs, scale

    def forward(self, weight):
        return weight + self.scale * torch.cat([b @ a for a, b in self.pairs]).view_as(weight)


def adapt(model, folder, adapter, rank=3, alpha=2):
    """Gives each expert and router a LoRA pair. Returns it as a folder, and its tensors by name."""
    torch.manual_seed(0)
    halves = {}
    for name, weight in list(model.named_parameters()):
        scope, (owner, _, attribute) = ".".join(name.split(".")[:3]), name.rpartition(".")
        if name.endswith(ROUTERS):
            modules = ["gate"]
        elif ".experts." in name:
            parts = ["down_proj"] if attribute == "down_proj" else ["gate_proj", "up_proj"]
            modules = [f"experts.{i}.{part}" for i in range(len(weight)) for part in parts]
        else:
            continue
        cols, pairs = weight.shape[-1], []
        for module in modules:
            shapes = (rank, cols), (weight.numel() // cols // len(modules), rank)
            pairs.append([(0.1 * torch.randn(shape)).requires_grad_() for shape in shapes])
            for half, tensor in zip("AB", pairs[-1], strict=True):
                halves[f"base_model.model.{scope}.mlp.{module}.lora_{half}.weight"] = tensor
        register_parametrization(model.get_submodule(owner), attribute, Update(pairs, alpha / rank))
    tiny.write_adapter(adapter, folder, rank=rank, alpha=alpha)
    save_file(halves, adapter / "adapter_model.safetensors")
    return adapter, halves
