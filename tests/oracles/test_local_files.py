"""Converting a folder of safetensors, and files that are not what they should be."""

import json

import gguf
import numpy as np
import pytest
from models import ask

from kvist import Model, OracleError
from kvist.oracles.local.cache import cache_folder, gguf_file
from kvist.oracles.local.header import Header, read_header
from kvist.oracles.local.worker import available_cpus

CONFIG = {
    "model_type": "llama",
    "vocab_size": 4,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 8,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    "model": {"vocab": {"a": 1, "aa": 2}, "merges": [["a", "a"]]},
}
SETTINGS = {"bos_token": "<end>", "eos_token": "<end>", "chat_template": "{{ messages }}"}
NUMBERED_ROWS = np.arange(32, dtype="<f4").repeat(32).reshape(32, 32)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A folder that converts, but has too few tensors to load."""
    monkeypatch.setenv("KVIST_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "my model").mkdir()
    for name, value in ("config", CONFIG), ("tokenizer", TOKENIZER), ("tokenizer_config", SETTINGS):
        (folder / f"{name}.json").write_text(json.dumps(value), "utf-8-sig")
    data = (NUMBERED_ROWS.view("<u4") >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [32, 32], "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    return folder


def cached_files():
    return [file for file in (cache_folder() / ".folders").rglob("*") if file.is_file()]


def test_conversion_quantises_and_interleaves_each_head(model):
    file = gguf_file(model)
    (tensor,) = gguf.GGUFReader(file).tensors
    assert (tensor.name, tensor.tensor_type.name) == ("blk.0.attn_q.weight", "Q8_0")
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)
    assert rows[:8, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert read_header(file) == Header(512, ["<end>"])


def test_a_folder_is_converted_again_only_when_it_changes(model, capsys):
    assert gguf_file(model) == gguf_file(model)
    assert capsys.readouterr().err.count("Converting") == 1
    (model / "config.json").write_text(json.dumps(CONFIG | {"max_position_embeddings": 1024}))
    file = gguf_file(model)
    assert read_header(file).context_length == 1024
    assert cached_files() == [file]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), OracleError)],
)
def test_a_conversion_that_stops_leaves_nothing(model, monkeypatch, fault, raised):
    def stop(*arguments):
        raise fault

    monkeypatch.setattr(gguf, "quantize", stop)
    with pytest.raises(raised):
        gguf_file(model)
    assert cached_files() == []


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "it has no config.json"),
        ("config.json", "{", "config.json is not JSON"),
        ("config.json", '{"model_type": "gpt2"}', "architecture is 'gpt2'"),
        ("config.json", '{"model_type": "llama"}', "'num_attention_heads' is missing"),
        ("config.json", json.dumps(CONFIG | {"rope_scaling": {"factor": 8}}), "RoPE scaling"),
        ("tokenizer.json", "{}", "tokenizer is not supported"),
        ("tokenizer_config.json", "{}", "not a chat model"),
        ("model.safetensors", None, "it has no model.safetensors"),
        ("model.safetensors", "version https://git-lfs", "not a safetensors file"),
    ],
)
def test_a_folder_that_cannot_be_converted_says_why(model, file, content, message):
    (model / file).unlink()
    if content:
        (model / file).write_text(content)
    with pytest.raises(OracleError, match=f"cannot convert .*my model: .*{message}"):
        gguf_file(model)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is not a GGUF file"),
        (lambda data: b"<html>", "is not a GGUF file"),
        (lambda data: data[:100], "is damaged"),
        (lambda data: b"GGUF" + b"\xff" * 100, "is damaged"),
        (lambda data: data[:-500], "cannot load .*corrupted or incomplete"),
        (lambda data: data.replace(b"llama", b"alpac"), "cannot load .*unknown model architecture"),
    ],
)
def test_a_bad_file_is_one_clear_line(model, tmp_path, capfd, spoil, message):
    (file := tmp_path / "bad.gguf").write_bytes(spoil(gguf_file(model).read_bytes()))
    capfd.readouterr()
    with pytest.raises(OracleError, match=message) as caught:
        ask(Model(f"local:{file}"), "Hello")
    assert caught.value.kind == "rejected"
    assert str(file) in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("quota", "cpus"), [("max 100000", 8), ("150000 100000", 2), ("", 8)])
def test_threads_follow_the_quota_of_a_container(tmp_path, monkeypatch, quota, cpus):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    assert available_cpus(tmp_path / "cpu.max") == cpus
