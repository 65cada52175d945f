"""The checks in order. One that fails spares those that depend on it, and no others."""

from collections.abc import Callable, Iterable

from drumbeat.admin.doctor import configuration, host, reach, running
from drumbeat.admin.doctor.findings import Finding, from_error, ok
from drumbeat.app import App
from drumbeat.errors import DrumbeatError
from drumbeat.settings import is_local_mode


def examine(load_app: Callable[[], App]) -> list[Finding]:
    findings = _run("settings", configuration.check_settings)
    findings += _run("requirements", configuration.check_requirements)
    try:
        app = load_app()
    except DrumbeatError as error:
        findings += [from_error("app", error), *_run("host.json", host.check_host_json, 0)]
        # A damaged settings file stops more than one check.
        return [
            finding for at, finding in enumerate(findings) if finding["text"] not in (f["text"] for f in findings[:at])
        ]
    findings.append(ok("app", f"{app.name} declares {len(app.jobs)} jobs, in the namespace {app.names.namespace}."))
    findings += _run("host.json", host.check_host_json, app.host.longest_timeout)
    for stage in (
        {"account": configuration.check_account},
        {"storage": reach.check_access},
        {
            "clock": reach.check_clock,
            "tick": running.check_ticks_and_queues,
            "messages": running.check_messages,
            "jobs": running.check_job_names,
            "schedules": running.check_schedules,
        },
    ):
        found = [finding for name, check in stage.items() for finding in _run(name, check, app)]
        findings += found
        if any(finding["level"] == "problem" for finding in found) or is_local_mode():
            break
    return findings


def _run(name: str, check: Callable[..., Iterable[Finding]], *subject: object) -> list[Finding]:
    try:
        return list(check(*subject))
    except DrumbeatError as error:
        return [from_error(name, error)]
