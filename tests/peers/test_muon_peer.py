"""Muon against PyTorch's, which iterates in bf16."""

import pytest
import torch

from lm import model_cases as cases

RATE, DECAY = 0.01, 0.5


def tiled(matrix):
    return matrix.reshape(-1, 16, matrix.shape[1]).transpose(1, 2).flatten()


@pytest.mark.parametrize("shape", [(32, 288), (48, 48), (64, 27)])
def test_steps_match(tool, tmp_path, shape):
    torch.manual_seed(1)
    start, *gradients = torch.randn(5, *shape)
    start /= 10
    weight = torch.nn.Parameter(start.clone())
    # Its updates are twice the size of ours at one rate.
    peer = torch.optim.Muon(
        [weight], lr=RATE / 2, weight_decay=2 * DECAY, adjust_lr_fn="match_rms_adamw"
    )
    for gradient in gradients:
        weight.grad = gradient.clone()
        peer.step()
    request = {
        "muon_rows": shape[0],
        "weight_decay": DECAY,
        "parameters": tiled(start).tolist(),
        "steps": [{"rate": RATE, "gradient": tiled(each).tolist()} for each in gradients],
    }
    ours = torch.tensor(cases.optimizer_steps(tool, tmp_path, request)["parameters"])
    theirs = tiled(weight.detach())
    assert (ours - theirs).norm() < 0.03 * (theirs - tiled(start)).norm()
