"""Plays the Functions host's part for Microsoft's Python worker, and prints what happened as JSON.

It runs in a deployment's folder, with nothing but that deployment's packages and the worker.
"""

import asyncio
import base64
import json
import os
import sys
from types import SimpleNamespace

import azure_functions_runtime as runtime


class Message(SimpleNamespace):
    """Any protobuf message, with the enum members that the worker looks up."""

    Failure, Success = 0, 1
    undefined, out, inout = 0, 1, 2

    def WhichOneof(self, group):
        return "data" if group == "rpc_data" else next(iter(vars(self)), None)


class Protos:
    def __getattr__(self, name):
        return Message


async def ask(kind, **fields):
    request = SimpleNamespace(**{kind: SimpleNamespace(**fields)})
    properties = {"protos": Protos(), "host": "127.0.0.1"}
    reply = await getattr(runtime, kind)(SimpleNamespace(request=request, properties=properties))
    assert reply.result.status == Message.Success, reply.result
    return reply


async def invoke(function, trigger, data, **metadata):
    return await ask(
        "invocation_request",
        invocation_id="1",
        function_id=function.function_id,
        input_data=[Message(name=trigger["name"], data=data)],
        trigger_metadata=metadata,
        trace_context=SimpleNamespace(trace_parent="", trace_state="", attributes={}),
        retry_context=SimpleNamespace(retry_count=0, max_retry_count=0, exception=None),
    )


async def deliver(function, trigger):
    from azure.core.exceptions import ResourceNotFoundError
    from azure.storage.queue import QueueClient

    with QueueClient.from_connection_string(os.environ[trigger["connection"]], trigger["queueName"]) as queue:
        try:
            messages = list(queue.receive_messages(max_messages=1, visibility_timeout=600))
        except ResourceNotFoundError:
            return
        for message in messages:
            body = Message(string=base64.b64decode(message.content).decode())
            await invoke(function, trigger, body, Id=Message(string=message.id), DequeueCount=Message(json="1"))
            queue.delete_message(message)


async def get(function, trigger):
    route = trigger["route"].partition("{")[0]
    url = f"http://localhost/api/{route}"
    request = Message(method="GET", url=url, headers={}, params={}, query={}, body=Message(bytes=b""))
    return int((await invoke(function, trigger, Message(http=request))).return_value.http.status_code)


async def main():
    sys.path.append(os.getcwd())
    runtime.start_threadpool_executor()
    await ask("worker_init_request", capabilities={}, function_app_directory=os.getcwd())
    functions = (await ask("functions_metadata_request")).function_metadata_results
    bindings = {function.name: [json.loads(raw) for raw in function.raw_bindings] for function in functions}

    def triggered_by(kind):
        return [(each, binding) for each in functions for binding in bindings[each.name] if binding["type"] == kind]

    import drumbeat

    jobs = sys.modules["function_app"].jobs

    @jobs.job
    def echo(text: str) -> str:
        return text

    handle = await echo.enqueue.aio(sys.argv[1])
    for timer in triggered_by("timerTrigger"):
        await invoke(*timer, Message(json='{"IsPastDue": false}'))
    for _ in range(50):
        for queue in triggered_by("queueTrigger"):
            await deliver(*queue)
        if (await handle.info.aio()).state == "succeeded":
            break
    report = {
        "library": drumbeat.__file__,
        "functions": list(bindings.items()),
        "ticks": len(triggered_by("timerTrigger")),
        "echo": await handle.result.aio(timeout=1),
        "statuses": [await get(*http) for http in triggered_by("httpTrigger")],
    }
    runtime.stop_threadpool_executor()
    print(json.dumps(report))


asyncio.run(main())
