"""The LoRA adapter that trains one small model for the compiler's task. training/ makes it."""

from pathlib import Path

ADAPTER = Path(__file__).with_name("compiler-adapter.gguf")
TRAINED_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def has_adapter(model: str) -> bool:
    return model.casefold() == TRAINED_MODEL.casefold()  # as the hub compares names
