"""AdamW and SGD, against the values that torch.optim recorded."""

import pytest

from lm import model_cases as cases


@pytest.mark.parametrize("name", cases.OPTIMIZERS)
def test_steps_are_pytorchs(tool, tmp_path, name):
    request = {**cases.OPTIMIZERS[name], **cases.optimizer_problem()}
    ours = cases.optimizer_steps(tool, tmp_path, request)
    theirs = cases.expected("tiny")[f"optimizer {name}"]
    assert ours["norms"] == pytest.approx(theirs["norms"], rel=1e-5)
    movement = cases.fingerprint(cases.movement(ours["parameters"]))
    assert cases.fingerprint_error(movement, theirs["movement"]) < cases.FINGERPRINT_TOLERANCE


@pytest.mark.parametrize("name", ["adamw-all", "sgd-all"])
def test_a_gradient_that_is_not_finite_leaves_no_trace(tool, tmp_path, name):
    def run(*gradients):
        steps = [{"rate": 0.1, "gradient": gradient} for gradient in gradients]
        request = {**cases.OPTIMIZERS[name], "parameters": [1, -2], "steps": steps}
        return cases.optimizer_steps(tool, tmp_path, request)

    clean, troubled = run([3, 4], [0, 1]), run([3, 4], [None, 7], [0, 1])
    assert troubled == {"norms": [5, None, 1], "parameters": clean["parameters"]}
