"""Jobs from text: what each job takes, and rows that are all checked before any is sent."""

import enum
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import msgspec

from drumbeat.admin.views import JobSpec, ParameterSpec, Problem
from drumbeat.codec import MASK, Parameter, Signature
from drumbeat.codec.wording import type_name
from drumbeat.engine.catalog import Definition
from drumbeat.engine.control import Report
from drumbeat.errors import InvalidArgument
from drumbeat.job import Call, Declared, Sender

_MOST_PROBLEMS = 20
_REPORT_EVERY = 500
_NAMED_ARGUMENT = re.compile(r"[Aa]rgument:? '(\w+)'")
_as_json = msgspec.json.Encoder(decimal_format="number").encode


class BadRows(InvalidArgument):
    """Nothing was enqueued. `problems` are the first of `bad_rows`."""

    def __init__(self, problems: list[Problem], bad_rows: int, rows: int) -> None:
        self.problems = problems
        self.bad_rows = bad_rows
        if rows == 1:
            super().__init__("\n".join(problem["message"] for problem in problems))
            return
        lines = [
            f"Row {p['row']}" + (f", column {p['column']!r}" if p["column"] else "") + f": {p['message']}"
            for p in problems
        ]
        super().__init__("\n".join([f"Nothing was enqueued: {bad_rows:,} of {rows:,} rows will not do.", *lines]))


def _as_typed(value: Any) -> str:
    value = value.value if isinstance(value, enum.Enum) else value
    return msgspec.json.encode(value).decode() if value is None or isinstance(value, bool) else str(value)


def _choices(annotation: Any) -> Sequence[Any]:
    if annotation is bool:
        return True, False
    if isinstance(annotation, enum.EnumMeta):
        return list(annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _parameter(parameter: Parameter) -> ParameterSpec:
    has_default = not (parameter.required or parameter.gathers)
    return {
        "name": parameter.name,
        "type": type_name(parameter.annotation),
        "required": parameter.required,
        "default": (MASK if parameter.secret else _as_typed(parameter.default)) if has_default else None,
        "choices": [_as_typed(choice) for choice in _choices(parameter.annotation)],
        "secret": parameter.secret,
        "gathers": parameter.gathers,
    }


def job_spec(job: Declared[..., Any]) -> JobSpec:
    definition = job.definition
    return {
        "name": job.name,
        "summary": inspect.cleandoc(vars(job).get("__doc__") or "").partition("\n\n")[0],
        "queue": definition.queue,
        "priority": definition.priority,
        "unique": definition.unique,
        "parameters": [_parameter(parameter) for parameter in definition.signature.parameters],
    }


def pasted_items(definition: Definition, each: str, pasted: str) -> list[str]:
    """Text may hold commas and spaces, so only a line break parts values that are not whole numbers or UUIDs."""
    is_id = any(p.name == each and p.annotation in (int, UUID) for p in definition.signature.parameters)
    if is_id and (grouped := re.search(r"(?m)^\s*[0-9]{1,3}(,[0-9]{3})+\s*$", pasted)):
        raise InvalidArgument(
            f"{grouped[0].strip()!r:.80} may be one number or several. Drop the commas, or put a space after each."
        )
    return [item for text in re.split(r"[\s,;]" if is_id else r"[\r\n]", pasted) if (item := text.strip())]


def _values(signature: Signature, name: str, given: Any, verbatim: bool) -> dict[str, Any]:
    if given is None or verbatim:
        return {name: given}
    if isinstance(given, str):
        return signature.parse({name: given})
    parsed = signature.parse({name: _as_json(given).decode()})
    # A number or a list is not text, and the job's annotation will say so.
    return {name: given} if isinstance(parsed.get(name), str) else parsed


def checked_calls(
    sender: Sender[..., Any], rows: Iterable[Mapping[str, Any]], numbers: Iterable[int] | None, from_json: bool
) -> list[Call[Any]]:
    signature = sender.definition.signature
    untyped = {parameter.name for parameter in signature.parameters if from_json and parameter.annotation is Any}
    calls: list[Call[Any]] = []
    problems: list[Problem] = []
    bad_rows = 0
    for number, row in zip(count(1) if numbers is None else numbers, rows, strict=False):
        values: dict[str, Any] = {}
        faults: list[Problem] = []
        for name, given in row.items():
            try:
                values |= _values(signature, name, given, name in untyped and isinstance(given, str))
            except InvalidArgument as error:
                faults.append({"row": number, "column": name, "message": str(error)})
        if not faults:
            try:
                calls.append(Call(sender, signature.encode_named(values)))
            except InvalidArgument as error:
                named = _NAMED_ARGUMENT.search(str(error))
                faults.append({"row": number, "column": named[1] if named else None, "message": str(error)})
        bad_rows += bool(faults)
        problems += faults[: _MOST_PROBLEMS - len(problems)]
    if problems:
        raise BadRows(problems, bad_rows, bad_rows + len(calls))
    return calls


def reporting(calls: list[Call[Any]], progress: Report | None) -> Iterator[Call[Any]]:
    for taken, call in enumerate(calls, 1):
        yield call
        if progress and (taken % _REPORT_EVERY == 0 or taken == len(calls)):
            progress(taken)
