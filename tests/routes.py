"""The oracles that talk to a server, and how a test points them at one on loopback."""

# The name of each oracle, with a model whose price is known wherever there are prices.
MODELS = {
    "anthropic": "anthropic:claude-haiku-4-5",
    "openai": "openai:gpt-5.4-mini",
    "openai-chat": "openai-chat:gpt-5.4-mini",
    "ollama": "ollama:qwen3:4b",
}


def point_at(monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv("OLLAMA_HOST", url)
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
