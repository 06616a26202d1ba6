"""A Llama-like network for training a LoRA adapter on a CPU. Its frozen layers multiply in 8 bits.

The adapter is an activated LoRA: it is off for an app's tool list, and on from the request. So a
list is read once, with no backward pass, and one step can mix the lessons of several apps.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

RANK, ALPHA = 4, 16  # the adapter ships in the wheel, so it must stay small
ADAPTED_LAYERS = 22  # the top ones. Those below need no backward pass.

# Matrices with the same input are multiplied as one.
GROUPS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "in": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
_BLOCK = 64

Past = list[tuple[Tensor, Tensor]]  # each layer's keys and values
Pairs = list[tuple[Tensor, Tensor]]  # LoRA's A and B, for each matrix of a group


def _hadamard() -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < _BLOCK:
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
    return (matrix / _BLOCK**0.5).bfloat16()


_ROTATION = _hadamard()


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows as whole numbers that fit in 8 bits, and their scales.

    The rotation spreads a row's few huge values, which would round all others to 0. Both factors
    get it, so their product is the same.
    """
    rotated = functional.linear(rows.bfloat16().reshape(-1, _BLOCK), _ROTATION)
    rows = rotated.view(rows.shape).float()
    scales = rows.abs().amax(1, keepdim=True).clamp_min(1e-30) / 127
    return (rows * (1 / scales)).round(), scales


# oneDNN's own layout is three times as fast, but `torch.compile` cannot hold it. So a matrix
# stays here, and compiled code has a stand-in: its number, once for each of its rows.
_packed: list[tuple[Tensor, Tensor, Tensor]] = []


def _pack(weight: Tensor) -> Tensor:
    numbers, scales = _rounded(weight)
    matrix = torch.ops.onednn.qlinear_prepack(numbers.to(torch.int8), [512, weight.shape[1]])
    _packed.append((matrix, scales.flatten(), torch.zeros(len(weight), dtype=torch.long)))
    return torch.full((len(weight),), len(_packed) - 1)


@torch.library.custom_op("kvist::product", mutates_args=())
def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 128, *_packed[int(matrix[0])], None, 1.0, 0, torch.bfloat16, "none", [], ""
    )


_product.register_fake(lambda x, m: x.new_empty(x.shape[0], m.shape[0], dtype=torch.bfloat16))


def _times(rows: Tensor, matrix: Tensor) -> Tensor:
    numbers, scales = _rounded(rows)
    return (_product((numbers + 128).to(torch.uint8), matrix) * scales).bfloat16()


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        context.save_for_backward(transposed)
        return _times(rows, matrix)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _times(gradient, *context.saved_tensors), None, None


def _frozen(weight: Tensor, has_gradient: bool) -> tuple[Tensor, ...]:
    return (_pack(weight), _pack(weight.T.contiguous())) if has_gradient else (_pack(weight),)


def _linear(rows: Tensor, frozen: tuple[Tensor, ...], pairs: Pairs | None) -> Tensor:
    if not pairs:
        return _times(rows, frozen[0])
    down = torch.cat([a for a, _ in pairs]).bfloat16()
    up = torch.block_diag(*(b for _, b in pairs)).bfloat16()
    return _Frozen.apply(rows, *frozen) + (rows @ down.T * (ALPHA / RANK)) @ up.T


def _normed(rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    return functional.rms_norm(rows, weight.shape, weight, epsilon).bfloat16()


class Layer(NamedTuple):
    norms: tuple[Tensor, Tensor]
    frozen: dict[str, tuple[Tensor, ...]]
    pairs: dict[str, Pairs]
    rotates: bool


@torch.compile(dynamic=False)
def _before_attention(rows: Tensor, norm: Tensor, frozen: Any, pairs: Any, epsilon: float) -> Any:
    return _linear(_normed(rows, norm, epsilon), frozen["qkv"], pairs.get("qkv"))


@torch.compile(dynamic=False)
def _after_attention(
    rows: Tensor, attended: Tensor, norm: Tensor, frozen: Any, pairs: Any, epsilon: float
) -> Tensor:
    rows = rows + _linear(attended, frozen["out"], pairs.get("out"))
    gate, up = _linear(_normed(rows, norm, epsilon), frozen["in"], pairs.get("in")).chunk(2, 1)
    return rows + _linear(functional.silu(gate) * up, frozen["down"], pairs.get("down"))


def _attended(queries: Tensor, keys: Tensor, values: Tensor, past: tuple[Tensor, Tensor]) -> Tensor:
    """Each has the shape (heads, tokens, size). The heads that share keys are taken as one."""
    heads, count, size = queries.shape
    keys, values = torch.cat([past[0], keys], 1), torch.cat([past[1], values], 1)
    ahead = torch.full((count, keys.shape[1]), -torch.inf, dtype=torch.bfloat16)
    ahead = ahead.triu(past[0].shape[1] + 1).repeat(heads // len(keys), 1)
    scores = queries.reshape(len(keys), -1, size) @ keys.mT + ahead
    return (scores.softmax(2) @ values).view(heads, count, size)


class Network:
    def __init__(self, folder: Path) -> None:
        self.config = config = json.loads((folder / "config.json").read_bytes())
        files = [safe_open(file, "pt") for file in folder.glob("*.safetensors")]
        places = {name: file for file in files for name in file.keys()}  # noqa: SIM118

        def weight(name: str) -> Tensor:
            return places[f"model.{name}.weight"].get_tensor(f"model.{name}.weight")

        count = config["num_hidden_layers"]
        self.head_size = config["hidden_size"] // config["num_attention_heads"]
        self.embeddings, self.norm = weight("embed_tokens"), weight("norm").float()
        self.head = _frozen(self.embeddings, has_gradient=True)
        self.layers: list[Layer] = []
        self.adapter: dict[str, tuple[Tensor, Tensor]] = {}
        for number in range(count):
            at, is_adapted = f"layers.{number}", number >= count - ADAPTED_LAYERS
            frozen, pairs = {}, {}
            for group, names in GROUPS.items():
                parts = {f"{at}.{name}": weight(f"{at}.{name}") for name in names}
                frozen[group] = _frozen(torch.cat([*parts.values()]), is_adapted)
                if is_adapted:
                    pairs[group] = [self._new_pair(*part) for part in parts.items()]
            first, second = (
                weight(f"{at}.input_layernorm"),
                weight(f"{at}.post_attention_layernorm"),
            )
            rotates = config.get("no_rope_layers", [1] * count)[number]
            self.layers.append(Layer((first.float(), second.float()), frozen, pairs, rotates))

    def _new_pair(self, name: str, weight: Tensor) -> tuple[Tensor, Tensor]:
        outputs, inputs = weight.shape
        a = torch.empty(RANK, inputs).uniform_(-(inputs**-0.5), inputs**-0.5)
        self.adapter[name] = a.requires_grad_(), torch.zeros(outputs, RANK, requires_grad=True)
        return self.adapter[name]

    @torch.no_grad()
    def read(self, tokens: list[int]) -> Past:
        """Read a prompt's fixed start, with the adapter off."""
        nothing = torch.zeros(self.config["num_key_value_heads"], 0, self.head_size).bfloat16()
        return self._run([tokens], [[(nothing, nothing)] * len(self.layers)], is_on=False)[1]

    def loss(self, texts: list[list[int]], pasts: list[Past], taught: list[int]) -> Tensor:
        """The summed loss of the last `taught` tokens of each text."""
        rows = self._run([text[:-1] for text in texts], pasts, is_on=True)[0]
        parts = rows.split([len(text) - 1 for text in texts])
        rows = torch.cat([part[-count:] for part, count in zip(parts, taught, strict=True)])
        wanted = [id for text, count in zip(texts, taught, strict=True) for id in text[-count:]]
        return _loss(rows, torch.tensor(wanted), self.norm, self.head, self.config["rms_norm_eps"])

    def _run(self, texts: list[list[int]], pasts: list[Past], is_on: bool) -> tuple[Tensor, Past]:
        config, lengths = self.config, [len(text) for text in texts]
        heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
        places = torch.cat(
            [torch.arange(n) + past[0][0].shape[1] for n, past in zip(lengths, pasts, strict=True)]
        )
        speeds = config["rope_theta"] ** (-torch.arange(0, self.head_size, 2) / self.head_size)
        angles = (places[:, None] * speeds).repeat(1, 2)
        cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()
        rows = self.embeddings[torch.tensor([id for text in texts for id in text])].float()
        present, epsilon = [], config["rms_norm_eps"]
        for number, layer in enumerate(self.layers):
            pairs = layer.pairs if is_on else {}
            frozen = layer.frozen if pairs else {key: f[:1] for key, f in layer.frozen.items()}
            rows = rows.requires_grad_() if pairs else rows
            torch._dynamo.maybe_mark_dynamic(rows, 0)
            mixed = _before_attention(rows, layer.norms[0], frozen, pairs, epsilon)
            mixed = mixed.view(len(rows), -1, self.head_size).transpose(0, 1)
            turned, values = mixed.split([heads + shared, shared])
            if layer.rotates:
                first, second = turned.chunk(2, 2)
                turned = turned * cos + torch.cat([-second, first], 2) * sin
            queries, keys = turned.split([heads, shared])
            present.append((keys.contiguous(), values.contiguous()))
            parts = (
                one.split(lengths, 1) for one in (queries * self.head_size**-0.5, keys, values)
            )
            attended = torch.cat([*map(_attended, *parts, [past[number] for past in pasts])], 1)
            attended = attended.transpose(0, 1).reshape(len(rows), -1)
            torch._dynamo.maybe_mark_dynamic(attended, 0)
            rows = _after_attention(rows, attended, layer.norms[1], frozen, pairs, epsilon)
        return rows, present


@torch.compile(dynamic=True)
def _loss(rows: Tensor, wanted: Tensor, norm: Tensor, head: Any, epsilon: float) -> Tensor:
    logits = _Frozen.apply(_normed(rows, norm, epsilon), *head)
    return functional.cross_entropy(logits.float(), wanted, reduction="sum")
