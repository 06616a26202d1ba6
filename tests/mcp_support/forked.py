"""Starts the server in a fork of a process that has imported the SDK, which takes over a second."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

SERVER = Path(__file__).with_name("server.py")


def start(listener, folder, env):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mcp.server.mcpserver", "uvicorn"])
    process = context.Process(target=serve, args=[listener, folder, env], daemon=True)
    process.start()
    return process


def serve(listener, folder, env):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.chdir(folder)
    os.environ.update(env)
    sys.argv[1:] = [str(listener.detach())]
    runpy.run_path(str(SERVER))
