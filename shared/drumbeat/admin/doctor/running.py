"""What storage shows of the running app."""

from collections import Counter
from collections.abc import Iterator

from drumbeat.admin.api import Admin
from drumbeat.admin.doctor.findings import Finding, ok, or_ok, problem, warning
from drumbeat.admin.views import Status
from drumbeat.app import App
from drumbeat.bridge import block, on_engine
from drumbeat.engine import census, schedules
from drumbeat.engine.concurrency import each
from drumbeat.options import ENDED

_LONG_WAIT = 15 * 60
_MESSAGES_READ = 100
_START_TICKS = (
    "Start `drumbeat dev` or `drumbeat worker`. On Azure, check that the app is started and lists its functions."
)


def _admin(app: App) -> Admin:
    return Admin(app, "doctor", read_only=True)


def check_ticks_and_queues(app: App) -> list[Finding]:
    status = _admin(app).status()
    return [_tick(status), *or_ok(_backlogs(status), "backlog", "Nothing is paused, and no due job has waited long.")]


def _tick(status: Status) -> Finding:
    age, stopped = status["tick"]["age"], "Schedules, delayed jobs and repairs wait for one."
    if age is None:
        fix = f"{_START_TICKS} If it runs, its DRUMBEAT_NAMESPACE or account differs from this one."
        return problem("tick", f"No tick has ever run. {stopped}", fix)
    if status["tick"]["overdue"]:
        return problem("tick", f"The last tick was {age // 60:,.0f} minutes ago. {stopped}", _START_TICKS)
    return ok("tick", f"The last was {age:.0f} s ago.")


def _backlogs(status: Status) -> Iterator[Finding]:
    for pause in status["paused"]:
        kind, name = pause["kind"], pause["name"]
        yield warning("backlog", f"The {kind} {name!r} is paused.", f"drumbeat resume --{kind} {name!r}")
    for queue in status["queues"]:
        if (wait := queue["oldest_wait"] or 0) > _LONG_WAIT and not queue["paused"]:
            yield warning(
                "backlog",
                f"A job in the queue {queue['name']!r} has been due for {wait // 60:,.0f} minutes.",
                "See what it waits for with `drumbeat jobs list --state scheduled,queued`. "
                "If that is a worker, add some, or raise the most instances.",
            )


def check_messages(app: App) -> list[Finding]:
    engine, lanes = app.engine, app.catalog.lanes
    counts = block(on_engine(each(lanes, lambda lane: engine.queue(*lane, "-poison").count())))
    findings = [
        warning(
            "messages",
            f"The poison queue {app.names.queue(*lane)}-poison holds {count:,}.",
            "Look in the host's logs for why the queue function fails. Ticks move them to `drumbeat messages`.",
        )
        for lane, count in zip(lanes, counts, strict=True)
        if count
    ]
    if kept := len(_admin(app).messages.list(limit=_MESSAGES_READ)):
        text = f"Foreign or poisoned messages were set aside: {'at least ' * (kept == _MESSAGES_READ)}{kept}."
        findings.append(warning("messages", text, "Read them with `drumbeat messages`, and then --discard them."))
    return or_ok(findings, "messages", "None is poisoned or set aside.")


def check_job_names(app: App) -> list[Finding]:
    engine = app.engine
    unfinished: Counter[tuple[str, str]] = Counter()
    for (name, queue, state), jobs in block(on_engine(census.count(engine))).tally.jobs.items():
        unfinished[name, queue] += jobs * (state not in ENDED)
    versions = block(on_engine(schedules.read_all(engine))).versions.values()
    live = [version for version in versions if version.is_live(engine.now())]
    known = {name for version in live for name in version.jobs} if live else set(app.catalog.jobs)
    findings = []
    for (name, queue), jobs in sorted((+unfinished).items()):
        if name not in known:
            deploy = "Deploy this code" if name in app.catalog.jobs else "Deploy code with that name or alias"
            findings.append(
                problem(
                    "jobs",
                    f"No {'running worker' if live else 'job in this code'} knows {name!r}, and {jobs:,} of it wait. "
                    "Such a job fails after 24 hours.",
                    f"{deploy}, or: drumbeat jobs cancel --job {name!r}",
                )
            )
        elif queue not in app.catalog.queues:
            text = f"This code has no trigger for the queue {queue!r}, where {jobs:,} of {name!r} wait."
            findings.append(problem("jobs", text, f"Keep App(queues=[{queue!r}]) until they have run."))
    return or_ok(findings, "jobs", "Every unfinished job's name and queue is known.")


def check_schedules(app: App) -> list[Finding]:
    broken = (
        problem("schedules", f"{one['id']!r} does not fire: {one['error']}", f"drumbeat schedules edit {one['id']!r}")
        for one in _admin(app).schedules.list()
        if one["error"] and not one["removed"]
    )
    return or_ok(broken, "schedules", "None is broken.")
