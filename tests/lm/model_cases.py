"""What Headrace and PyTorch are both asked, and how their answers are compared.

make_expected.py records PyTorch's answers in data/, and tests/peers/test_models.py asks it live.
"""

import functools
import json
import math
import operator
import random
from pathlib import Path

from support import tiny_models as tiny

DATA = Path(__file__).parent / "data"
LOGPROB_TOLERANCE = 1e-3
ISAS = {"scalar": {"HEADRACE_ISA": "scalar"}, "default": {"HEADRACE_ISA": None}}
BYTE_INPUTS = bool({"avx512_vnni", "asimddp"} & set(Path("/proc/cpuinfo").read_text().split()))

# With these, the five frequencies fall in all three of Llama 3's bands.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
TIED, UNTIED = {"tie_word_embeddings": True}, {"tie_word_embeddings": False}
WINDOW = {"use_sliding_window": True, "sliding_window": 19}
LAYER_TYPES = ["sliding_attention", "full_attention"]


def rope_parameters(**rope):
    """The style that transformers 5 writes."""
    return {"rope_theta": None, "rope_parameters": {"rope_theta": 300.0, **rope}}


def without(*keys):
    return dict.fromkeys(keys)


# Arguments of tiny.write_model.
MODELS = {
    **{family: {"family": family} for family in tiny.ALL_FAMILIES},
    "llama3": {"config": {"rope_scaling": LLAMA3}},
    "llama3-v5": {"config": rope_parameters(**LLAMA3)},
    "llama-linear": {"config": {"rope_scaling": {"type": "linear", "factor": 3.0}}},
    "llama-linear-v5": {"config": rope_parameters(rope_type="linear", factor=3.0)},
    "llama-biases": {
        "config": {
            "attention_bias": True,
            "mlp_bias": True,
            "pad_token_id": tiny.TURN_END,
            **UNTIED,
        }
    },
    "llama-wide-heads": {"config": {"head_dim": 34, "num_key_value_heads": 1, "mlp_bias": True}},
    "llama-defaults": {
        "config": without(
            "num_key_value_heads", "rope_theta", "rms_norm_eps", "hidden_act", "tie_word_embeddings"
        )
    },
    "llama-bf16-shards": {"dtype": "bf16", "shards": 3},
    "qwen2-v5-f16": {
        "family": "qwen2",
        "dtype": "f16",
        "config": {**rope_parameters(rope_type="default"), **TIED},
    },
    "qwen3-biases": {"family": "qwen3", "config": {"attention_bias": True, **UNTIED}},
    "gpt2-untied": {"family": "gpt2", "config": {"n_inner": 70, **UNTIED}},
    "qwen2-window": {"family": "qwen2", "config": {**WINDOW, "max_window_layers": 1}},
    "qwen3-window": {"family": "qwen3", "config": {**WINDOW, "layer_types": LAYER_TYPES}},
    "qwen3_moe-dense-layers": {
        "family": "qwen3_moe",
        "stacked": True,
        "config": {
            **WINDOW,
            **without("norm_topk_prob", "num_experts"),
            "num_local_experts": 4,
            "num_hidden_layers": 4,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
        },
    },
    "mixtral-window": {
        "family": "mixtral",
        "stacked": True,
        "dtype": "bf16",
        "config": {"sliding_window": 33, **without("rope_theta", "rms_norm_eps")},
    },
    "granitemoe-defaults": {
        "family": "granitemoe",
        "stacked": True,
        "config": {
            **without("embedding_multiplier", "attention_multiplier", "residual_multiplier"),
            **without("logits_scaling", "num_experts_per_tok"),
            "attention_bias": True,
        },
    },
    "granitemoe-all-chosen": {"family": "granitemoe", "config": {"num_experts_per_tok": 5}},
    "gemma3-linear": {
        "family": "gemma3_text",
        "config": {
            **without("rope_theta", "rope_local_base_freq", "query_pre_attn_scalar"),
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
    },
    "gemma3-v5": {
        "family": "gemma3_text",
        "config": {
            **without("rope_theta", "rope_local_base_freq", "sliding_window_pattern"),
            **UNTIED,
            "attention_bias": True,
            "layer_types": LAYER_TYPES[::-1],
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 300.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
            },
        },
    },
}
# Rounding the inputs of q8 can tip a near tie between experts, so here every expert is chosen.
QUANTISED_MODELS = [*tiny.DENSE_FAMILIES, "granitemoe-all-chosen"]
DENSE_MODELS = [n for n, model in MODELS.items() if model.get("family") not in tiny.MIXTURES]
MIXTURE_MODELS = [name for name in MODELS if name not in DENSE_MODELS]
TRAINED_MODELS = [*tiny.DENSE_FAMILIES, "llama-biases"]
# The model, and arguments of tiny.write_adapter.
ADAPTERS = {
    **{family: (family, {}) for family in tiny.ALL_FAMILIES},
    "rslora": ("llama", {"rank": 19, "options": {"use_rslora": True}}),
    "subset": ("qwen2", {"targets": ["k_proj", "up_proj"], "alpha": 2.5}),
    "gpt2-subset": ("gpt2", {"targets": ["mlp.c_proj"], "rank": 1}),
}
TRAINED_ADAPTERS = [name for name, (model, _) in ADAPTERS.items() if model in DENSE_MODELS]
TINY_PROMPT, REAL_PROMPT, GREEDY_TOKENS = "Name a river.", "Name three rivers of Europe.", 24
REAL_TEXT = (
    "The mill stood where the river narrowed, and a channel 1,200 metres long led the water to its "
    "wheel.\n\ndef flow(width, depth):\n    return width * depth  # m²\n"
)
REAL_ROWS = [
    {"text": REAL_TEXT},
    {"text": "naïve 日本語 🙂  1234 it's\r\n<|im_end|>"},
    {"text": ""},
    {"messages": [{"role": "user", "content": REAL_PROMPT}], "add_generation_prompt": True},
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "2 + 2?"},
            {"role": "assistant", "content": " 4\n"},
        ]
    },
]


@functools.cache
def expected(name: str) -> dict:
    """A file of data/, as a value for each case."""
    rows = map(json.loads, (DATA / f"{name}.jsonl").read_text().splitlines())
    return {row["case"]: row["value"] for row in rows}


def write_model(folder: Path, name: str) -> Path:
    return tiny.write_model(folder / "model", **MODELS[name])


def write_adapted(folder: Path, name: str) -> tuple[Path, Path]:
    model_name, options = ADAPTERS[name]
    model = write_model(folder, model_name)
    return model, tiny.write_adapter(folder / "adapter", model, **options)


def write_real_adapter(folder: Path, model) -> Path:
    """Mild enough that the model still writes sense."""
    return tiny.write_adapter(folder / "adapter", model, rank=3, alpha=0.3)


def random_tokens(count: int, seed=0) -> list[int]:
    draw = random.Random(seed).random
    return [int(draw() * tiny.VOCAB) for _ in range(count)]


# Longer than a chunk of logits, and than the wavelengths that rope scaling changes.
TINY_TOKENS = random_tokens(110)


def json_lines(rows) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def answers(headrace, command, model, rows, *args, **options) -> list[dict]:
    done = headrace(command, model, *args, stdin=json_lines(rows), **options)
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def score(headrace, model, tokens, *args, **options) -> list[float]:
    return answers(headrace, "score", model, [{"tokens": tokens}], *args, **options)[0]["logprobs"]


def generate(headrace, model, prompt, *args, **options) -> dict:
    words = ["--chat", "--prompt", prompt, "--json", "--max-tokens", GREEDY_TOKENS, *args]
    return json.loads(headrace("generate", model, *words, **options).stdout)


def worst_gap(ours, theirs) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def check_q8(ours, rounded, exact, isa="default") -> None:
    """`rounded` is from PyTorch with weights rounded to q8, and `exact` with them left alone.

    Headrace also rounds each product's inputs to 12 bits, and keys and values to f16. Each of those
    is 16 times finer than the weights' 8 bits, so together they must do under a quarter the harm.
    AVX-512 and NEON round inputs to 8 bits, which does about as much as the weights' rounding.
    """
    share = 2 if isa == "default" and BYTE_INPUTS else 1 / 4
    assert 0 < math.dist(ours, rounded) < share * math.dist(rounded, exact)


SYSTEM = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n"
ASSISTANT = "<|im_end|>\n<|im_start|>assistant\n"
REPLY = "\n<|im_start|>user\n"
# Temperature, question, and episodes: a reward (None if it failed), then turns, sampled and not.
STEP = [
    (
        0.7,
        "What is 2 + 3?",
        [
            (1.0, "Let me add them.<|im_end|>", REPLY + "Go on." + ASSISTANT, "It is 5.<|im_end|>"),
            (0.0, "Let me add them.<|im_end|>", REPLY + "Go on." + ASSISTANT, "It is 6, or"),
            (None, "Let me think"),
            (0.25, "Let me add them.<|im_end|>", REPLY + "No more turns."),
        ],
    ),
    (
        1.3,
        "Name a river.",
        [(-2.0, "The Alps.<|im_end|>"), (3.0, "The Nile.<|im_end|>"), (0.5, "The Nile.<|im_end|>")],
    ),
    (
        0.7,
        "What is a weir?",
        [
            (0.0, "A fish.<|im_end|>", REPLY + "No." + ASSISTANT, "A bird.<|im_end|>"),
            (0.001, "A low dam.<|im_end|>"),
        ],
    ),
]


def step_groups(encode=None) -> list[dict]:
    """STEP in tokens, with recorded log-probabilities on both sides of the importance cap."""
    draw, groups = random.Random(0).random, []
    encode, lowest = (encode, -7) if encode else (tiny.encode_text, -13)
    for temperature, question, scripts in STEP:
        episodes = []
        for reward, *turns in scripts:
            pieces = [encode(text) for text in (SYSTEM + question + ASSISTANT, *turns)]
            mask = [index % 2 for index, piece in enumerate(pieces) for _ in piece]
            episode = {"tokens": sum(pieces, []), "mask": mask, "failed": reward is None}
            logprobs = [round(lowest * draw(), 3) * sampled for sampled in mask]
            episodes.append({**episode, "logprobs": logprobs, "reward": reward or 0})
        groups.append({"temperature": temperature, "episodes": episodes})
    return groups


def small_bucket(groups) -> int:
    """The least that every episode fits."""
    return max(len(episode["tokens"]) for group in groups for episode in group["episodes"]) - 1


def policy_gradient(tool, folder, model, adapter, groups, env=None, status=0, **settings):
    """The step's figures and the file of its gradient, or the message of an expected failure."""
    output, request = folder / "gradient.safetensors", folder / "request.json"
    usual = {"bucket": 1024, "recompute": False, "threads": 2, "quant": "f32", "groups": groups}
    paths = {"model": str(model), "adapter": adapter and str(adapter), "output": str(output)}
    request.write_text(json.dumps({**usual, **paths, **settings}))
    done = tool("policy_gradient", request, env=env, status=status)
    return done.stderr if status else (json.loads(done.stdout), output)


SAMPLE, PROJECTIONS = 32768, 4
GRADIENT_TOLERANCE = 1e-3
# The squared gaps of the projections average to the squared error. So a fifth of the error that
# is allowed lets one of that size through about once in 300 times.
FINGERPRINT_TOLERANCE = GRADIENT_TOLERANCE / 5


@functools.cache
def random_signs() -> list[list[float]]:
    draw = random.Random(0).random
    return [[math.copysign(1, draw() - 0.5) for _ in range(SAMPLE)] for _ in range(PROJECTIONS)]


def fingerprint(values) -> list[float]:
    """The norm and some random projections; of a long sequence, those of an even sample."""
    stride = 1 if len(values) <= SAMPLE else (len(values) // SAMPLE + 1) | 1
    sample = list(map(float, values[::stride]))
    projections = [sum(map(operator.mul, sample, signs)) for signs in random_signs()]
    return [float(f"{value:.6g}") for value in (math.hypot(*sample), *projections)]


def fingerprint_error(ours, theirs) -> float:
    """An estimate of |ours - theirs| / |theirs|."""
    projected = math.dist(ours[1:], theirs[1:]) / math.sqrt(PROJECTIONS)
    return max(projected, abs(ours[0] - theirs[0])) / theirs[0]


def file_fingerprints(path: Path) -> dict[str, list[float]]:
    """For each tensor of an f32 safetensors file, in order of name."""
    data = memoryview(path.read_bytes())
    return {
        name: fingerprint(data[span].cast("f"))
        for name, (_, span) in sorted(tiny.read_header(data).items())
    }


OPTIMIZERS = {
    "adamw": {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
    "adamw-all": {"beta1": 0.8, "beta2": 0.9, "epsilon": 1e-3, "weight_decay": 0.3, "clip": 1.0},
    "sgd": {},
    "sgd-all": {"momentum": 0.9, "weight_decay": 0.01, "clip": 1.0},
}


@functools.cache
def optimizer_problem() -> dict:
    """More parameters than one chunk, and gradients with norms on both sides of the clip."""

    def values(seed, spread):
        return [round(v, 6) for v in tiny.random_tensor(seed, (66001,), spread).values]

    spreads = enumerate([0.02, 0.001, 0.05, 0.003])
    steps = [{"rate": 0.1 / (i + 1), "gradient": values(str(i), s)} for i, s in spreads]
    return {"parameters": values("parameters", 0.1), "steps": steps}


def optimizer_steps(tool, folder: Path, request: dict) -> dict:
    (folder / "request.json").write_text(json.dumps(request))
    return json.loads(tool("optimizer_steps", folder / "request.json").stdout)


def movement(parameters) -> list[float]:
    return list(map(operator.sub, parameters, optimizer_problem()["parameters"]))
