"""Importing and indexing the example app, beside importing only the libraries that it must have."""

import subprocess
import sys

from benchmarks.rig.figures import Row, at_most

_PROGRAMS = {
    "app": "import function_app; assert function_app.app.get_functions()",
    # The app imports the SDKs when it first reaches storage, which every invocation does.
    "ready": "import function_app, drumbeat.storage.azure; assert function_app.app.get_functions()",
    "libraries": "import aiohttp, azure.data.tables.aio, azure.storage.queue.aio, azure.functions\n"
    "from pydantic import BaseModel",
}


def measure(stage):
    def seconds(program):
        timed = f"import time\nbegan = time.perf_counter()\n{program}\nprint(time.perf_counter() - began)"
        return float(subprocess.check_output([sys.executable, "-c", timed]))

    # The faster of two, since the first may have to compile.
    return {name: min(seconds(program), seconds(program)) for name, program in _PROGRAMS.items()}


def run(bench):
    took, peer = bench.repeat(measure), "The SDKs, azure-functions and pydantic"
    yield Row("Import and index the example app", took["app"], "s", peer, took["libraries"], at_most(1.3))
    yield Row("The same, with the SDKs that its first call loads", took["ready"], "s", peer, took["libraries"])
