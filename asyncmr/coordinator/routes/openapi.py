"""Builds the OpenAPI document from the annotations and docstrings of the routes."""

import re
from typing import Annotated, Any, get_args, get_origin

import msgspec

from asyncmr import __version__
from asyncmr.coordinator.routes.routing import Route
from asyncmr.wire.api import ErrorBody, JobStatus, Request

_JSON = "application/json"


def describe(routes: list[Route]) -> dict[str, Any]:
    kinds = {ErrorBody, JobStatus, Request}
    kinds |= {
        kind for r in routes for kind in (r.query, r.body, r.own_body, _json_of(r.answer)) if kind
    }
    listed = sorted(kinds, key=str)
    found, components = msgspec.json.schema_components(
        listed, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(listed, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        query = components[(route.query or Request).__name__]["properties"]
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, query)
    liveness = {"security": [], "responses": {"200": {"description": "The server is up."}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "asyncmr", "version": __version__},
        "paths": paths | {"/healthz": {"get": liveness}},
        "security": [{"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json_of(answer: Any) -> Any:
    """Return the JSON type in a route's return annotation, ignoring raw HTTP responses."""
    if get_origin(answer) is Annotated:
        return get_args(answer)[1]
    messages = [kind for kind in get_args(answer) or [answer] if issubclass(kind, msgspec.Struct)]
    return answer if len(messages) > 1 else next(iter(messages), None)


def _operation(route: Route, schemas: dict[Any, Any], query: dict[str, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        return {_JSON: {"schema": schemas[kind]}} if kind else {route.raw or _JSON: {}}

    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    parameters += [
        {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in query.items()
    ]
    if route.method != "GET":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": text})
    answer = {"description": "Done.", "content": content(_json_of(route.answer))}
    responses = {
        str(route.status): answer,
        "default": {"description": "An error.", "content": content(ErrorBody)},
    }
    if route.path == "/v1/jobs" and route.body:
        responses["422"] = {"description": "It did not succeed.", "content": content(JobStatus)}
    if route.path.startswith("/v1/files") and route.method == "GET":
        responses["206"] = answer
    operation = {
        "operationId": route.function.__name__,
        "description": route.function.__doc__,
        "parameters": parameters,
        "responses": responses,
    }
    if (body := route.body or route.own_body) or (route.raw and route.method != "GET"):
        operation["requestBody"] = {"content": content(body)}
    return operation
