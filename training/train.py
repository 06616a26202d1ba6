"""Train the compiler's LoRA adapter on the lessons, on a CPU, and write it as GGUF."""

import argparse
import math
import os
import random
import time
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import peft
import torch
import transformers
from frozen import FrozenLinear
from lessons import FOLDER, App, apps_in

from kvist.compiler.prompts import ADAPTER_INSTRUCTIONS, adapter_prompt

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
RANK, ALPHA = 4, 16  # the adapter ships in the wheel, so it must stay small
FIRST_LAYER = 6  # those below need no backward pass
EPOCHS = 1.5
LEARNING_RATE, WARM_UP_STEPS = 6e-4, 8  # and from there it falls to a quarter


class Batch(NamedTuple):
    """One app as one row of tokens. Its lessons all see its functions, and not each other."""

    tokens: torch.Tensor
    positions: torch.Tensor
    mask: torch.Tensor
    taught: torch.Tensor  # the places of the scripts' tokens


def batch_of(app: App, tokenizer: Any) -> Batch:
    prompts, scripts = [], []
    for lesson in app.lessons:
        task = adapter_prompt(lesson.request, app.context)
        chat = [
            {"role": "system", "content": ADAPTER_INSTRUCTIONS},
            {"role": "user", "content": task.text},
        ]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        prompts.append(tokenizer.encode(text))
        scripts.append(tokenizer.encode(lesson.script + tokenizer.eos_token))
    shared = len(os.path.commonprefix(prompts))  # noqa: RUF071 - these are tokens, not paths
    tokens, positions, owners, taught = prompts[0][:shared], [*range(shared)], [0] * shared, []
    for number, (asked, script) in enumerate(zip(prompts, scripts, strict=True), 1):
        own = asked[shared:] + script
        tokens += own
        positions += range(shared, shared + len(own))
        owners += [number] * len(own)
        taught += range(len(tokens) - len(script), len(tokens))
    owner = torch.tensor(owners)
    mask = ((owner == owner[:, None]) | (owner == 0)).tril()
    return Batch(
        torch.tensor([tokens]), torch.tensor([positions]), mask[None, None], torch.tensor(taught)
    )


def loss_of(model: Any, batch: Batch) -> torch.Tensor:
    logits = model(
        batch.tokens,
        position_ids=batch.positions,
        attention_mask=batch.mask,
        logits_to_keep=batch.taught - 1,
        use_cache=False,
    ).logits
    return torch.nn.functional.cross_entropy(logits[0].float(), batch.tokens[0, batch.taught])


def train(model: Any, batches: list[Batch], output: Path) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, LEARNING_RATE, betas=(0.9, 0.95), weight_decay=0)
    zero_at = len(batches) * 4 // 3
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARM_UP_STEPS, zero_at)
    start = time.monotonic()
    for step, batch in enumerate(batches, 1):
        loss = loss_of(model, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        write_adapter(model, output)
        seconds = time.monotonic() - start
        print(f"{step} of {len(batches)}: loss {loss.item():.3f}, {seconds:.0f} s", flush=True)


def write_adapter(model: Any, file: Path) -> None:
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, ALPHA)
    for key, weight in peft.get_peft_model_state_dict(model, save_embedding_layers=False).items():
        module, half, _ = key.removeprefix("base_model.model.").rsplit(".", 2)
        values = weight.half().numpy()
        if half == "lora_B" and module.endswith(("q_proj", "k_proj")):
            # Transformers pairs the rows of a head's two halves, and llama.cpp pairs neighbours.
            halves = values.reshape(-1, 2, config.head_dim // 2, RANK)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(f"{names.get_name(module)}.weight.{half.lower()}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def untrained_model() -> Any:
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    adapter = peft.LoraConfig(
        r=RANK,
        lora_alpha=ALPHA,
        target_modules=[f"{part}_proj" for part in ("q", "k", "v", "o", "gate", "up", "down")],
        layers_to_transform=[*range(FIRST_LAYER, base.config.num_hidden_layers)],
    )
    model = peft.get_peft_model(base, adapter)
    for name, module in [*base.named_modules()]:
        if isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
            base.set_submodule(name, FrozenLinear(module))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    transformers.set_seed(0)
    torch.set_flush_denormal(True)  # they are slow, and the softmax makes many
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    apps = [app for file in sorted(FOLDER.glob("*.txt")) for app in apps_in(file)]
    batches = [batch_of(app, tokenizer) for app in apps]
    epochs = [random.sample(batches, len(batches)) for _ in range(math.ceil(EPOCHS))]
    train(untrained_model(), [*chain(*epochs)][: int(EPOCHS * len(batches))], output)


if __name__ == "__main__":
    main()
