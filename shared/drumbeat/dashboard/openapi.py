"""The JSON API's description, made from its endpoints."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any, NotRequired, TypedDict

import msgspec
from starlette.responses import Response

from drumbeat.admin.views import Problem
from drumbeat.dashboard.api import ENDPOINTS, Endpoint, Nothing
from drumbeat.dashboard.visit import Visit, json_response


class Refusal(TypedDict):
    error: str
    problems: NotRequired[list[Problem]]


def _as_json(schema: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(endpoint: Endpoint, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    takes = components[endpoint.takes.__name__]
    operation: dict[str, Any] = {
        "operationId": endpoint.function.__name__,
        "summary": endpoint.function.__doc__,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", endpoint.path)
        ],
        "responses": {
            "200": {"description": "Done.", **_as_json(schemas[endpoint.gives])},
            "default": {"description": "Refused, with the cause.", **_as_json(schemas[Refusal])},
        },
    }
    if endpoint.method == "GET":
        operation["parameters"] += [
            {"name": name, "in": "query", "required": name in takes["required"], "schema": schema}
            for name, schema in takes["properties"].items()
        ]
    elif endpoint.takes is not Nothing:
        operation["requestBody"] = {"required": bool(takes["required"]), **_as_json(schemas[endpoint.takes])}
    return operation


@cache
def _description() -> dict[str, Any]:
    kinds = [Refusal, *(kind for endpoint in ENDPOINTS for kind in (endpoint.takes, endpoint.gives))]
    made, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, made, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "Drumbeat", "version": version("drumbeat")},
        "security": [{"token": []}],
        "paths": {e.path: {e.method.lower(): _operation(e, schemas, components)} for e in ENDPOINTS},
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


async def answer(visit: Visit) -> Response:
    return json_response({**_description(), "servers": [{"url": visit.root or "/"}]})


async def page(visit: Visit) -> Response:
    return visit.page("api", endpoints=ENDPOINTS)
