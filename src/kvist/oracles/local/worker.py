"""The script that holds a model in a process of its own.

Its arguments are FILE CONTEXT_TOKENS STATES ADAPTER. STATES is the folder in which the server may
save its state, and ADAPTER is a LoRA file that a request may turn on. Both may be empty.

llama.cpp holds the interpreter's lock while it loads, writes to the terminal and aborts on some
files. Here none of that touches the application, and the model can be stopped at any moment.

Both pipes carry one JSON value a line. The first line out is the server's address and key. Each
request in, for Chat Completions or for a raw prompt, gets its chunks and then null. A null in stops
the reply under way, and the end of input ends the process.
"""

import json
import math
import os
import queue
import secrets
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any


def available_cpus(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The CPUs that this process may use: in a container, often far fewer than it can see."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, quota_file.read_text().split())
    except (OSError, ValueError):  # no limit
        return cpus
    return min(cpus, math.ceil(quota / period))


def _load(file: str, context_tokens: int, states: str, adapter: str, api_key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = file
    if adapter:
        unused = xllamacpp.CommonAdapterLoraInfo(adapter, 0.0)
        params.lora_adapters = [unused]
    params.n_ctx = context_tokens
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = available_cpus()
    params.n_batch = params.n_ubatch = 128  # a reply can be stopped only between batches
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # On a CPU, flash attention slows the writing of a reply, the more so the longer the prompt.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.cache_ram_mib = 1024  # for earlier prompts, so that agents can take turns cheaply
    params.slot_save_path = states and os.path.join(states, "")
    params.prefill_assistant = False
    params.warmup = False
    params.verbosity = 1  # errors
    # The server always listens on a loopback port, which any web page could reach.
    params.api_keys = [api_key]
    params.ui = False
    return xllamacpp.Server(params)


def main(file: str, context_tokens: int, states: str, adapter: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the application to say
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # On Windows a library that inspects standard input as it loads, as NumPy does, waits for ever
    # behind a thread that is reading it. So that thread gets a copy, and the rest get nothing.
    requests = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            for line in requests:
                inbox.put(json.loads(line))
        finally:
            os._exit(0)

    def send(value: object) -> bool:
        print(json.dumps(value), file=replies, flush=True)
        return not inbox.empty()  # true stops the reply

    threading.Thread(target=listen, daemon=True).start()
    api_key = secrets.token_urlsafe()
    try:
        server = _load(file, context_tokens, states, adapter, api_key)
    except RuntimeError:
        time.sleep(0.1)  # the reason is still on its way to the log, from another thread
        os._exit(1)
    send([server.listening_address, api_key])
    while True:
        if request := inbox.get():
            is_raw = "prompt" in request
            try:
                (server.handle_completions if is_raw else server.handle_chat_completions)(
                    request, send
                )
            except Exception as error:
                send({"error": {"message": str(error)}})
            send(None)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4])
