"""Both Go networks' outputs, losses and gradients against PyTorch's."""

import json
import random

import pytest
import torch
from peers import go_reference
from safetensors.torch import load_file

COEFFICIENTS = [1.25, 1.5, 0.5, 0.75, 2.0]
FAST = {"architecture": "fast", "planes": 16}
ZERO = {"architecture": "zero", "planes": 17}
SHAPES = {
    "fast 7x7": FAST | {"blocks": 4, "channels": 32, "size": 7},
    "fast 9x9": FAST | {"blocks": 5, "channels": 48, "size": 9},
    "fast 2x2": FAST | {"blocks": 1, "channels": 16, "size": 2},
    "fast 19x19": FAST | {"blocks": 3, "channels": 16, "size": 19},
    "zero 9x9": ZERO | {"blocks": 3, "channels": 32, "size": 9},
    "zero 19x19": ZERO | {"blocks": 1, "channels": 16, "size": 19},
    "elf 6x6": ZERO | {"blocks": 1, "channels": 16, "size": 6, "planes": 18, "value_for": "black"},
}


def random_sample(rng, points, index):
    def policy():
        weights = [rng.random() ** 8 for _ in range(points + 1)]
        return [weight / sum(weights) for weight in weights]

    return {
        "moves": [rng.randint(0, points) for _ in range(rng.randint(0, points) if index else 0)],
        "symmetry": index % 8,
        "policy": policy(),
        "reply": policy(),
        "value": rng.choice([-1, 0, 0.3, 1]),
        "lead": rng.uniform(-points, points),
        "ownership": [rng.randint(-1, 1) for _ in range(points)],
        "weights": [rng.choice([0, 0.5, 1, 1]) for _ in range(4)],
    }


def column(rows, key):
    return torch.tensor([row[key] for row in rows], dtype=torch.float64)


def logits_on(shape, tensors, positions):
    turned = column(positions, "turned").long()
    bits = torch.zeros_like(turned).scatter(1, turned, column(positions, "planes").long())
    planes = (bits[..., None] >> torch.arange(shape["planes"]) & 1).double()
    if shape["architecture"] == "fast":
        planes[..., 15] = column(positions, "komi")[:, None] / shape["size"]
    logits = go_reference.forward(shape, tensors, planes)
    back = torch.nn.functional.pad(turned, (0, 1), value=shape["size"] ** 2)
    return {
        name: x.gather(1, back[:, : x.shape[1]]) if x.dim() == 2 else x
        for name, x in logits.items()
    }


@pytest.mark.parametrize("isa", [None, "scalar"])
@pytest.mark.parametrize("name", SHAPES)
def test_outputs_losses_and_gradients(tool, tmp_path, name, isa):
    shape, rng = SHAPES[name], random.Random(name)
    points = shape["size"] ** 2
    net, out, request = (tmp_path / name for name in ("net", "gradient", "request.json"))
    tensors = go_reference.write_random_network(shape, net)
    samples = [random_sample(rng, points, index) for index in range(9 if points > 81 else 39)]
    request.write_text(json.dumps({"coefficients": COEFFICIENTS, "samples": samples}))
    result = json.loads(tool("go_network", net, out, request, env={"HEADRACE_ISA": isa}).stdout)

    logits = logits_on(shape, tensors, result["positions"])
    outputs = {"policy": logits["policy"], "value": logits["value"].tanh()}
    if shape["architecture"] == "fast":
        outputs["lead"] = logits["lead"] * 2 * shape["size"]
        outputs["ownership"] = logits["ownership"].tanh()
    for key, expected in outputs.items():
        tolerance = 1e-4 * max(1, expected.abs().max())
        assert (column(result["positions"], key) - expected).abs().max() < tolerance, key

    targets = {key: column(samples, key) for key in samples[0] if key != "moves"}
    losses = go_reference.losses(shape, logits, targets)
    total = losses @ torch.tensor(COEFFICIENTS, dtype=torch.float64)
    assert result["losses"] == pytest.approx(losses.tolist(), rel=1e-4)
    assert result["total"] == pytest.approx(total.item(), rel=1e-4)

    total.backward()
    gradients = load_file(out)
    assert gradients.keys() == tensors.keys()
    for key, tensor in tensors.items():
        # Rounding may put a rare sum on the other side of a ReLU.
        assert (gradients[key] - tensor.grad).norm() < 2e-3 * tensor.grad.norm(), key
