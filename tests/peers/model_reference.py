"""The answers of transformers, PEFT and PyTorch to the cases of tests/lm/model_cases.py."""

import statistics

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

from lm import model_cases as cases


def round_to_q8(matrix):
    """GGUF's Q8_0: each 32 values of a row are whole multiples, up to 127, of one f16 scale."""
    rows, columns = matrix.shape
    blocks = torch.nn.functional.pad(matrix, (0, -columns % 32)).view(rows, -1, 32)
    scales = blocks.abs().amax(-1, keepdim=True) / 127
    scaled = torch.nan_to_num(blocks * (1 / scales))
    whole = torch.trunc(scaled + 0.5 * scaled.sign())
    return (whole * scales.half().float()).view(rows, -1)[:, :columns]


def round_to_q4(matrix):
    """GGUF's Q4_0: likewise from -8 to 7, with the value of the largest magnitude at -8.

    Headrace tries other scales too, but keeps weights that were rounded so.
    """
    rows, columns = matrix.shape
    blocks = torch.nn.functional.pad(matrix, (0, -columns % 32)).view(rows, -1, 32)
    scales = blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True)) / -8
    whole = torch.trunc(torch.nan_to_num(blocks * (1 / scales)) + 8.5).clamp(max=15) - 8
    return (whole * scales.half().float()).view(rows, -1)[:, :columns]


ROUNDINGS = {"bf16": lambda matrix: matrix.bfloat16().float(), "q8": round_to_q8, "q4": round_to_q4}


def load(folder, adapter=None, quant="f32"):
    """In f32 and without dropout. `quant` rounds the base model's matrices, but not routers."""
    model, report = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not any(report.values()), report
    # PyTorch would drop the gradient of the pad token's embedding. Headrace pads nothing and keeps
    # it: SmolLM2's pad token is the one that ends each turn.
    model.get_input_embeddings().padding_idx = None
    transposed = {module.weight for module in model.modules() if isinstance(module, Conv1D)}
    for name, weight in model.named_parameters():
        router = name.endswith((".gate.weight", ".router.weight"))
        if quant != "f32" and weight.dim() > 1 and not router:
            matrix = weight.data.T if weight in transposed else weight.data.flatten(0, -2)
            ends = (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
            kind = "q8" if quant == "q4" and any(weight is end for end in ends) else quant
            matrix.copy_(ROUNDINGS[kind](matrix.contiguous()))
    if adapter:
        model = PeftModel.from_pretrained(model, adapter, is_trainable=True)
    return model.eval()


def logprobs(model, tokens, temperature=1.0):
    ids = torch.tensor(tokens)
    logits = model(input_ids=ids[None], use_cache=False).logits[0, :-1]
    return torch.log_softmax(logits / temperature, -1).gather(1, ids[1:, None])[:, 0]


@torch.no_grad()
def score(model, tokens) -> list[float]:
    return logprobs(model, tokens).tolist()


def tokenize(folder, rows) -> list[dict]:
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def answer(text=None, messages=None, **options):
        if messages is None:
            return {"text": text, "tokens": tokenizer.encode(text)}
        return {
            "text": tokenizer.apply_chat_template(messages, tokenize=False, **options),
            "tokens": tokenizer.apply_chat_template(messages, **options)["input_ids"],
        }

    return [answer(**row) for row in rows]


def greedy(model, folder, prompt) -> list[int]:
    row = {"messages": [{"role": "user", "content": prompt}], "add_generation_prompt": True}
    ids = torch.tensor([tokenize(folder, [row])[0]["tokens"]])
    output = model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        max_new_tokens=cases.GREEDY_TOKENS,
    )
    return output[0, ids.shape[1] :].tolist()


def grpo_step(model, groups) -> tuple[dict, dict]:
    """The figures and the gradient of one step. Each episode runs alone: nothing is shared."""
    played = [[e for e in group["episodes"] if not e["failed"]] for group in groups]
    trained = sum(sum(episode["mask"]) for episodes in played for episode in episodes)
    total, weights = 0.0, []
    model.zero_grad()
    for group, episodes in zip(groups, played, strict=True):
        rewards = [episode["reward"] for episode in episodes]
        mean, deviation = statistics.mean(rewards), statistics.stdev(rewards)
        for episode in episodes:
            advantage = (episode["reward"] - mean) / (deviation + 1e-6)
            sampled = torch.tensor(episode["mask"][1:]).bool()
            now = logprobs(model, episode["tokens"], group["temperature"])[sampled]
            old, recorded = now.detach(), torch.tensor(episode["logprobs"][1:])[sampled]
            ratio, weight = torch.exp(now - old), torch.exp(old - recorded).clamp(max=2)
            surrogate = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
            loss = -(weight * surrogate).sum() / trained
            loss.backward()
            total += loss.item()
            weights += weight.tolist()
    figures = {
        "loss": total,
        "trained_tokens": trained,
        "weight_mean": statistics.mean(weights),
        "capped_share": weights.count(2) / trained,
    }
    return figures, {
        name.replace(".default.", "."): parameter.grad
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def optimizer_steps(settings, parameters, steps) -> dict:
    values, decay = torch.tensor(parameters, requires_grad=True), settings.get("weight_decay", 0)
    if "beta1" in settings:
        betas = settings["beta1"], settings["beta2"]
        optimizer = torch.optim.AdamW(
            [values], betas=betas, eps=settings["epsilon"], weight_decay=decay
        )
    else:
        momentum = settings.get("momentum", 0)
        optimizer = torch.optim.SGD([values], momentum=momentum, weight_decay=decay)
    norms = []
    for step in steps:
        values.grad = torch.tensor(step["gradient"])
        norms.append(torch.nn.utils.clip_grad_norm_(values, settings.get("clip", torch.inf)).item())
        optimizer.param_groups[0]["lr"] = step["rate"]
        optimizer.step()
    return {"norms": norms, "parameters": values.tolist()}
