"""What a check says."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from drumbeat.errors import DrumbeatError


class Finding(TypedDict):
    """A problem stops jobs, or will. A warning costs time, money or sight. Only "ok" has no `fix`."""

    check: str
    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str | None


def ok(check: str, text: str) -> Finding:
    return {"check": check, "level": "ok", "text": text, "fix": None}


def warning(check: str, text: str, fix: str) -> Finding:
    return {"check": check, "level": "warning", "text": text, "fix": fix}


def problem(check: str, text: str, fix: str) -> Finding:
    return {"check": check, "level": "problem", "text": text, "fix": fix}


def from_error(check: str, error: DrumbeatError) -> Finding:
    """Drumbeat's errors give the cause in their first sentence, and then the fix."""
    cause, _, fix = str(error).partition(". ")
    return problem(check, f"{cause}.", fix) if fix else problem(check, cause, "Correct that, and run this again.")


def or_ok(findings: Iterable[Finding], check: str, text: str) -> list[Finding]:
    return list(findings) or [ok(check, text)]
