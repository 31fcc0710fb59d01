"""The Go networks and their losses in PyTorch, as docs/go/network.md describes them."""

import torch
import torch.nn.functional as F
from safetensors.torch import save_file


def pools(shape, block):
    return shape["architecture"] == "fast" and block > 0 and (shape["blocks"] - block) % 2 == 0


def layer_sizes(shape):
    """Each layer's outputs and inputs."""
    width, points = shape["channels"], shape["size"] ** 2
    sizes = {"stem": (width, 9 * (16 if shape["architecture"] == "fast" else 32))}
    for block in range(shape["blocks"]):
        sizes[f"blocks.{block}.conv1"] = sizes[f"blocks.{block}.conv2"] = (width, 9 * width)
        if pools(shape, block):
            sizes[f"blocks.{block}.pool"] = (width, 2 * width)
    if shape["architecture"] == "zero":
        return sizes | {
            "policy_planes": (2, width),
            "policy": (points + 1, 2 * points),
            "value_plane": (1, width),
            "hidden": (256, points),
            "value": (1, 256),
        }
    local = 16 if width <= 32 else 32
    return sizes | {
        "summary": (32, width),
        "hidden": (64, 64),
        "globals": (4, 64),
        "ownership": (1, 32),
        "context": (local, 64),
        "local": (local, width),
        "moves": (2, local),
    }


def write_random_network(shape, path):
    """Returns its tensors, in 64 bits."""
    torch.manual_seed(1)
    tensors = {}
    for name, (outputs, inputs) in layer_sizes(shape).items():
        weight = torch.randn(outputs, inputs) * (1.5 / inputs) ** 0.5
        weight *= 5 if name == "policy" else 1  # uneven enough for Leela Zero's thousandths
        tensors[f"{name}.weight"] = weight - weight.mean(1, keepdim=True)
        tensors[f"{name}.bias"] = torch.randn(outputs) * 0.1 + 0.1
    metadata = {"headrace_go_format": 1, "value_for": "mover", "komi": 7.5} | shape
    save_file(tensors, path, {key: str(value) for key, value in metadata.items()})
    return {name: tensor.double().requires_grad_() for name, tensor in tensors.items()}


def forward(shape, tensors, planes):
    """From [batch, point, plane] to the logits of the policy, value, reply, lead and ownership."""

    def dense(name, x):
        return F.linear(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def conv(name, x):
        weight = tensors[f"{name}.weight"].unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        boards = x.unflatten(1, (shape["size"], -1)).permute(0, 3, 1, 2)
        out = F.conv2d(boards, weight[:, : x.shape[2]], tensors[f"{name}.bias"], padding=1)
        return out.flatten(2).transpose(1, 2)

    def pool(x):
        return torch.cat([x.mean(1), x.max(1).values], 1)

    x = conv("stem", planes).relu()
    for block in range(shape["blocks"]):
        inner = conv(f"blocks.{block}.conv1", x).relu()
        if pools(shape, block):
            x = x + dense(f"blocks.{block}.pool", pool(inner))[:, None]
        x = (x + conv(f"blocks.{block}.conv2", inner)).relu()
    if shape["architecture"] == "zero":
        policy = dense("policy", dense("policy_planes", x).relu().transpose(1, 2).flatten(1))
        value = dense("value", dense("hidden", dense("value_plane", x).relu()[..., 0]).relu())[:, 0]
        if shape.get("value_for") == "black":
            value = value * (2 * planes[:, 0, 16] - 1)
        return {"policy": policy, "value": value}
    summary = dense("summary", x).relu()
    overall = dense("globals", dense("hidden", pool(summary)).relu())
    moves = dense("moves", (dense("local", x) + dense("context", pool(summary))[:, None]).relu())
    return {
        "policy": torch.cat([moves[..., 0], overall[:, 2:3]], 1),
        "reply": torch.cat([moves[..., 1], overall[:, 3:4]], 1),
        "value": overall[:, 0],
        "lead": overall[:, 1],
        "ownership": dense("ownership", summary)[..., 0],
    }


def losses(shape, logits, targets):
    """Of the policy, value, reply, lead and ownership."""

    def entropy(name):
        return F.cross_entropy(logits[name], targets[name], reduction="none")

    def two_sided(name):
        chance = (1 + targets[name]) / 2
        return F.binary_cross_entropy_with_logits(2 * logits[name], chance, reduction="none")

    if shape["architecture"] == "zero":
        none = torch.zeros(1)
        each = [entropy("policy"), (logits["value"].tanh() - targets["value"]) ** 2, *[none] * 3]
    else:
        lead = F.huber_loss(logits["lead"], targets["lead"] / (2 * shape["size"]), reduction="none")
        each = [entropy("policy"), two_sided("value"), entropy("reply"), lead]
        each.append(two_sided("ownership").mean(1))
    weights = targets["weights"].T[[0, 1, 2, 3, 3]]
    return torch.stack([(weight * loss).mean() for weight, loss in zip(weights, each, strict=True)])
