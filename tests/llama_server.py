"""llama.cpp's server on loopback: a real provider for all three APIs."""

import contextlib
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

from programs import find_program, free_port

from kvist.oracles.local.cache import gguf_file
from kvist.oracles.local.sources import parse_source

CONTEXT_TOKENS = 1024
TEMPLATE = Path(__file__).with_name("tool_template.jinja")


@contextlib.contextmanager
def llama_server(model, key, log):
    """The address of a server for the `local:` model `model`. It writes to the file `log`."""
    program = find_program("llama-server")
    port = free_port()
    options = {
        "--model": gguf_file(parse_source(model.removeprefix("local:"))),
        "--host": "127.0.0.1",
        "--port": port,
        "--api-key": key,
        "--chat-template-file": TEMPLATE,
        "--ctx-size": CONTEXT_TOKENS,
        "--parallel": 1,
        "--threads": 1,  # on a busy machine, more threads only wait for each other
        "--temp": 0,
        "--flash-attn": "off",  # it is slower on a CPU
    }
    command = [program, "--jinja", *(str(word) for pair in options.items() for word in pair)]
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        while not _is_ready(port):
            assert process.poll() is None, log.read_text(errors="replace")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _is_ready(port):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
