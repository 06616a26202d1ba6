"""The real models that tests run. The first run downloads them into the user's cache."""

# For tests that judge what the model says. All published figures are for it.
CAPABLE = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

# For tests of the plumbing.
TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
