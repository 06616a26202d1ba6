"""Safetensors to GGUF, one tensor at a time, for SmolLM2 and SmolLM3."""

import contextlib
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from kvist.errors import OracleError
from kvist.oracles.local.progress import progress

_DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_TEMPLATE_FILE = "chat_template.jinja"

_Q8_0, _F32 = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.F32
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit

# llama.cpp knows each way of splitting text by a name, and a wrong one garbles without a warning.
_PRE_TOKENIZERS = {
    ("llama", "Digits", "ByteLevel"): "smollm",
    ("smollm3", "Split", "ByteLevel"): "smaug-bpe",
}
_ARCHITECTURES = "llama", "smollm3"


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    file: Path
    offset: int

    @property
    def target_type(self) -> gguf.GGMLQuantizationType:
        block, _ = gguf.GGML_QUANT_SIZES[_Q8_0]
        return _Q8_0 if len(self.shape) == 2 and self.shape[1] % block == 0 else _F32

    def read(self) -> NDArray[np.float32]:
        raw = np.fromfile(
            self.file, _STORED_AS[self.dtype], math.prod(self.shape), offset=self.offset
        ).reshape(self.shape)
        if self.dtype == "BF16":  # the upper half of a float32
            return (raw.astype(np.uint32) << 16).view(np.float32)
        return raw.astype(np.float32)


def weight_files(files: list[str]) -> list[str]:
    return [file for file in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", file)]


def convert(name: str, files: list[str], fetch: Callable[[str], Path], target: Path) -> Path:
    """Write a model to `target` as Q8_0. Its weights are fetched once the rest is known to fit."""
    try:
        if not (weights := weight_files(files)):
            raise ValueError("it has no model.safetensors")
        if missing := [file for file in _DESCRIPTION_FILES if file not in files]:
            raise ValueError(f"it has no {missing[0]}")
        config, tokenizer, settings = (_read_json(f, fetch(f)) for f in _DESCRIPTION_FILES)
        if _TEMPLATE_FILE in files:
            settings["chat_template"] = fetch(_TEMPLATE_FILE).read_text("utf-8-sig")
        if (architecture := config.get("model_type")) not in _ARCHITECTURES:
            known = " and ".join(map(repr, _ARCHITECTURES))
            raise ValueError(f"its architecture is {architecture!r}; only {known} are supported")
        with contextlib.closing(gguf.GGUFWriter(target, architecture)) as writer:
            _describe_network(writer, config)
            _describe_tokenizer(writer, config, tokenizer, settings)
            tensors = [tensor for file in weights for tensor in _list_tensors(file, fetch(file))]
            _write(writer, config, tensors, f"Converting {name}")
    except BaseException as error:
        target.unlink(missing_ok=True)
        if not isinstance(error, ValueError | LookupError | TypeError | AttributeError):
            raise
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise OracleError(f"cannot convert {name}: {cause}; use a GGUF file instead") from error
    return target


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    rope = config.get("rope_parameters") or {}
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        raise ValueError("RoPE scaling is not supported")
    heads = config["num_attention_heads"]
    config.setdefault("num_key_value_heads", heads)
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope.get("rope_theta") or config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter,
    config: dict[str, Any],
    tokenizer: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    size = config["vocab_size"]
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    pre_tokenizer = _PRE_TOKENIZERS.get((config["model_type"], *(step["type"] for step in steps)))
    if not pre_tokenizer:
        raise ValueError("its tokenizer is not supported")
    if not settings.get("chat_template"):
        raise ValueError("it has no chat template, so it is not a chat model")
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    texts, kinds = [f"[PAD{id}]" for id in range(size)], [gguf.TokenType.UNUSED] * size
    for text, id in ids.items():
        texts[id], kinds[id] = text, gguf.TokenType.NORMAL
    for token in added:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        kinds[token["id"]] = kind

    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    first = settings.get("bos_token")
    writer.add_bos_token_id(ids[first] if first else config["bos_token_id"])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _write(
    writer: gguf.GGUFWriter, config: dict[str, Any], tensors: list[_Tensor], title: str
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    total = 0
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise KeyError(tensor.name)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.target_type)
        size = math.prod(shape)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), size, tensor.target_type)
        total += size
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with progress(title, total) as show:
        done = 0
        for tensor in tensors:
            data = gguf.quantize(_in_rotary_order(tensor, config), tensor.target_type)
            writer.write_tensor_data(data)
            show(done := done + data.nbytes)


def _in_rotary_order(tensor: _Tensor, config: dict[str, Any]) -> NDArray[np.float32]:
    """Transformers pairs the rows of a head's two halves, and llama.cpp pairs neighbours."""
    values = tensor.read()
    if ".q_proj." in tensor.name:
        heads = config["num_attention_heads"]
    elif ".k_proj." in tensor.name:
        heads = config["num_key_value_heads"]
    else:
        return values
    halves = values.reshape(heads, 2, -1, *tensor.shape[1:])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _read_json(name: str, file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{name} is not JSON ({error})") from error


def _list_tensors(name: str, file: Path) -> list[_Tensor]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if not 0 < length <= _MAX_HEADER_BYTES:
            raise ValueError(f"{name} is not a safetensors file")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    start = 8 + length
    if any(start + entry["data_offsets"][1] > file.stat().st_size for entry in header.values()):
        raise ValueError(f"{name} is cut short")
    return [
        _Tensor(key, tuple(entry["shape"]), entry["dtype"], file, start + entry["data_offsets"][0])
        for key, entry in header.items()
    ]
