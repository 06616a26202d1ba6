"""Train the compiler's adapter on the lessons, on a CPU. Run it again to carry on after a stop."""

import argparse
import functools
import hashlib
import json
import random
import time
from pathlib import Path
from typing import NamedTuple

import gguf
import torch
from huggingface_hub import snapshot_download
from lessons import FOLDER, apps_in
from network import ALPHA, RANK, Network
from tokenizers import Tokenizer

from examples import Example, examples_of
from kvist.oracles.local import adapter

LESSONS_A_STEP = 6
LEARNING_RATE, WARM_UP_STEPS = 8e-4, 6  # it stays there for half of the run, and then falls to 0


class Tokens(NamedTuple):
    fixed: tuple[int, ...]
    rest: list[int]
    taught: int  # how many at the end are the script's


def examples_in(file: Path) -> list[Example]:
    """They take minutes to make, so a run keeps them."""
    if not file.exists():
        apps = [app for path in sorted(FOLDER.glob("*.txt")) for app in apps_in(path)]
        file.write_text(json.dumps([example for app in apps for example in examples_of(app)]))
    return [Example(*parts) for parts in json.loads(file.read_text())]


def tokens_of(example: Example, tokenizer: Tokenizer) -> Tokens:
    fixed = tokenizer.encode(adapter.fixed_part(example.instructions)).ids
    asked = tokenizer.encode(adapter.varying_part(example.message)).ids
    # With its line end, the last line has the tokens that it would have if another followed.
    script = tokenizer.encode(f"{example.script}\n{adapter.END}").ids
    return Tokens(tuple(fixed), asked + script, len(script))


def train(network: Network, lessons: list[Tokens], checkpoint: Path, last: int | None) -> None:
    weights = [half for pair in network.adapter.values() for half in pair]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.97), weight_decay=0, fused=True)
    steps, done = len(lessons) // LESSONS_A_STEP, 0
    run = hashlib.sha256(repr(lessons).encode()).hexdigest()
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        if saved["run"] != run:
            raise SystemExit(f"{checkpoint} is from other lessons or another model: delete it")
        for weight, value in zip(weights, saved["weights"], strict=True):
            weight.data.copy_(value)
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    read, start = functools.cache(lambda fixed: network.read(list(fixed))), time.monotonic()
    for step in range(done + 1, min(steps, last or steps) + 1):
        batch = lessons[(step - 1) * LESSONS_A_STEP : step * LESSONS_A_STEP]
        fixed, texts, taught = zip(*batch, strict=True)
        loss = network.loss([*texts], [*map(read, fixed)], [*taught])
        (loss / sum(taught)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        share = min(step / WARM_UP_STEPS, 1, 2 * (steps + 1 - step) / steps)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
        optimizer.step()
        optimizer.zero_grad()
        saved = {"run": run, "step": step, "weights": weights, "optimizer": optimizer.state_dict()}
        torch.save(saved, draft := checkpoint.with_suffix(".draft"))
        draft.replace(checkpoint)
        seconds = time.monotonic() - start
        each = loss.item() / LESSONS_A_STEP  # unlike a token's, this compares across tokenizers
        print(f"{step} of {steps}: loss {each:.1f} a script, {seconds:.0f} s", flush=True)


def write_adapter(network: Network, tokenizer: Tokenizer, file: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, len(network.layers))
    writer = gguf.GGUFWriter(file, network.config["model_type"])
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, ALPHA)
    writer.add_key_value(
        gguf.Keys.Adapter.ALORA_INVOCATION_TOKENS,
        tokenizer.encode(adapter.REQUEST).ids,
        gguf.GGUFValueType.ARRAY,
        gguf.GGUFValueType.UINT32,
    )
    for name, pair in network.adapter.items():
        a, b = (half.detach().half().numpy() for half in pair)
        if name.endswith(("q_proj", "k_proj")):
            # Transformers pairs the rows of a head's two halves, and llama.cpp pairs neighbours.
            b = b.reshape(-1, 2, network.head_size // 2, RANK).swapaxes(1, 2).reshape(b.shape)
        writer.add_tensor(f"{names.get_name(f'model.{name}')}.weight.lora_a", a)
        writer.add_tensor(f"{names.get_name(f'model.{name}')}.weight.lora_b", b)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the adapter; the run's files go beside it")
    parser.add_argument("--model", default=adapter.TRAINED_MODEL.removeprefix("local:"))
    parser.add_argument("--steps", type=int, help="stop after this step, and write the adapter")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # they are slow, and the softmax makes many
    folder = Path(snapshot_download(options.model, allow_patterns=["*.json", "model*.safetensors"]))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    examples = examples_in(options.output.with_suffix(".examples"))
    lessons = [tokens_of(example, tokenizer) for example in examples]
    random.Random(0).shuffle(lessons)
    network = Network(folder)
    train(network, lessons, options.output.with_suffix(".checkpoint"), options.steps)
    write_adapter(network, tokenizer, options.output)


if __name__ == "__main__":
    main()
