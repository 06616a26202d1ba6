"""The LoRA adapter that trains one small model for the compiler's task. training/ makes it."""

from pathlib import Path

ADAPTER = Path(__file__).with_name("compiler-adapter.gguf")
TRAINED_MODEL = "local:HuggingFaceTB/SmolLM3-3B"

# The model's own template would add the date and a long preamble. The adapter is on from REQUEST.
REQUEST, END = "<|im_start|>user", "<|im_end|>"


def has_adapter(model: str) -> bool:
    return model.casefold() == TRAINED_MODEL.casefold()  # as the hub compares names


def fixed_part(instructions: str) -> str:
    return f"<|im_start|>system\n{instructions}{END}\n"


def varying_part(message: str) -> str:
    return f"{REQUEST}\n{message}{END}\n<|im_start|>assistant\n```python\n"
