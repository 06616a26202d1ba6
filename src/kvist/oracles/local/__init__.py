"""The embedded model: llama.cpp on this machine, with no key and no account."""
