"""The family pipeline_moe in plain PyTorch, from the definitions in docs/pipeline.md.

It has what peers/model_reference.py uses of a model of transformers.
"""

import json
import math
from types import SimpleNamespace

import torch
from safetensors.torch import load_file
from torch.nn.functional import linear, silu


class Pipeline:
    """With an adapter, only that trains."""

    def __init__(self, folder, adapter=None):
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = self.trained = load_file(folder / "model.safetensors")
        if adapter:
            lora = json.loads((adapter / "adapter_config.json").read_text())
            self.lora_scale = lora["lora_alpha"] / lora["r"]
            self.trained = load_file(adapter / "adapter_model.safetensors")
        for tensor in self.trained.values():
            tensor.requires_grad_()
        self.router_logits = []  # for each call, those of each layer

    def named_parameters(self):
        return self.trained.items()

    def zero_grad(self):
        for tensor in self.trained.values():
            tensor.grad = torch.zeros_like(tensor)

    def project(self, module, x):
        y = linear(x, self.weights[f"{module}.weight"], self.weights.get(f"{module}.bias"))
        a, b = (self.trained.get(f"base_model.model.{module}.lora_{h}.weight") for h in "AB")
        return y if a is None else y + self.lora_scale * linear(linear(x, a), b)

    def norm(self, module, x):
        mean_square = x.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"]
        return x * mean_square.rsqrt() * self.weights[f"{module}.weight"]

    def rotate(self, x):
        _, length, width = x.shape
        frequencies = self.config["rope_theta"] ** (-torch.arange(0, width, 2) / width)
        angles = torch.arange(length)[:, None] * frequencies
        cos, sin, (first, second) = angles.cos(), angles.sin(), x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def attention(self, block, x):
        x, heads = self.norm(f"{block}.input_layernorm", x), self.config["num_attention_heads"]
        width = self.config.get("head_dim", self.config["hidden_size"] // heads)
        q, k, v = (
            self.project(f"{block}.self_attn.{p}_proj", x).view(len(x), -1, width).transpose(0, 1)
            for p in "qkv"
        )
        k, v = (t.repeat_interleave(heads // len(t), 0) for t in (k, v))
        scores = self.rotate(q) @ self.rotate(k).mT / math.sqrt(width)
        future = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
        mixed = scores.masked_fill(future, -math.inf).softmax(-1) @ v
        return self.project(f"{block}.self_attn.o_proj", mixed.transpose(0, 1).flatten(1))

    def feed_forward(self, scope, x):
        gate, up = self.project(f"{scope}.gate_proj", x), self.project(f"{scope}.up_proj", x)
        return self.project(f"{scope}.down_proj", silu(gate) * up)

    def dense(self, block, x):
        return self.feed_forward(f"{block}.mlp", self.norm(f"{block}.post_attention_layernorm", x))

    def experts(self, block, x):
        """Every expert runs on every row, and those that were not chosen get a share of 0."""
        x = self.norm(f"{block}.pre_experts_layernorm", x)
        logits = self.project(f"{block}.mlp.gate", x)
        self.router_logits[-1].append(logits)
        best, chosen = logits.softmax(-1).topk(self.config["num_experts_per_tok"])
        if self.config.get("norm_topk_prob", True):
            best = best / best.sum(-1, keepdim=True)
        shares = torch.zeros_like(logits).scatter(1, chosen, best)
        return sum(
            share[:, None] * self.feed_forward(f"{block}.mlp.experts.{i}", x)
            for i, share in enumerate(shares.T)
        )

    def __call__(self, input_ids, use_cache=False):
        layers = self.config["num_hidden_layers"]
        d, e = self.config.get("dense_delay", 0), self.config.get("expert_delay", 0)
        early = self.config.get("routing", "before_dense") == "before_dense"
        embedding = self.weights["model.embed_tokens.weight"]
        x, routed = [embedding[input_ids[0]]], []
        self.router_logits.append([])
        for layer in range(layers):
            block = f"model.layers.{layer % self.config.get('num_blocks', layers)}"
            m = x[layer] + self.attention(block, x[layer])
            h = m + self.dense(block, x[max(0, layer + 1 - d)] if d else m)
            routed.append(self.experts(block, m if early else h))
            x.append(h + routed[layer - e] if layer >= e else h)
        last = x[-1] + sum(routed[max(0, layers - e) :])
        head = self.weights.get("lm_head.weight", embedding)
        return SimpleNamespace(logits=linear(self.norm("model.norm", last), head)[None])
