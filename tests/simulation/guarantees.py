"""The nine guarantees, judged from what the jobs observed and what callers were told."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

from tests.simulation import app

_CLOCKS = 1.0
_QUARTER_SECOND = 0.25 + 0.03  # With the time that a write takes to arrive.
_SLOW_STORAGE = 10.0


async def read_back(seen, judge):
    jobs, table = judge.app, judge.jobs.table
    return SimpleNamespace(
        infos={info.id: info async for info in jobs.find().infos.aio()},
        latest={subject: await judge.jobs.unique.latest.aio(subject) for subject in range(6)},
        batches={
            batch: (await jobs.batch(batch).info.aio(), await jobs.batch(batch).results.aio()) for batch in seen.batches
        },
        added=await table.get.aio("row"),
        put=await table.get.aio("by-etag"),
    )


def _by(runs, key):
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _most_at_once(runs):
    edges = sorted(
        edge for run in runs if run.counts_until > run.start for edge in ((run.start, 1), (run.counts_until, -1))
    )
    most = running = 0
    for _, step in edges:
        most = max(most, running := running + step)
    return most


class _Verdict:
    def __init__(self, scenario, stored):
        self.scenario, self.seen, self.stored, self.infos = scenario, scenario.seen, stored, stored.infos
        self.runs = [run for run in self.seen.runs if not run.stale]
        self.of_job = _by(self.runs, lambda run: run.job)
        self.named = _by(self.runs, lambda run: run.name)
        self.slack = _SLOW_STORAGE if scenario.faults.throttling or scenario.faults.lost_replies else 0

    def was_retried(self, job):
        batch = self.seen.batches.get(self.infos[job].batch)
        return job in self.seen.retries or bool(batch and batch.retries)

    def may_be_cancelled(self, job):
        batch = self.seen.batches.get(self.infos[job].batch)
        return job in self.seen.cancels or self.infos[job].after or getattr(batch, "cancelled", False)

    def result(self, job):
        return int(self.infos[job].stored_result)

    def woke_into(self, run):
        """It had passed its checks when its process stalled."""
        return run.process.stalled_between(run.start - 1, run.start)

    def guarantee_1_nothing_is_lost(self):
        for job in self.seen.sent:
            assert job in self.infos, f"{job} is gone"
            assert self.infos[job].args["subject"] == self.seen.sent[job].args[0], f"{job} has another's arguments"
        subjects = Counter(i.args["subject"] for i in self.infos.values() if i.name in ("plain", "renamed", "once"))
        assert max(subjects.values(), default=0) <= 1, f"one call made two jobs: {subjects.most_common(1)}"
        for job, info in self.infos.items():
            runs, last_error = self.of_job[job], info.errors[-1].type if info.errors else None
            if info.state == "succeeded":
                assert any(run.outcome == "returned" for run in runs), f"{job} succeeded without running"
            elif info.state == "cancelled":
                assert self.may_be_cancelled(job), f"{job} was cancelled by nobody"
            elif info.state == "failed" and last_error == "Expired":
                assert info.expires and info.ended.timestamp() >= info.expires.timestamp() - _CLOCKS
            elif info.state == "failed" and last_error != "WorkerLost":
                assert info.attempts == info.retry.attempts, f"{job} failed with attempts left: {info}"
        for batch, sent in self.seen.batches.items():
            self.batch_is_whole(batch, sent)
        for job, sent in self.seen.sent.items():
            if sent.name == "producer" and self.infos[job].state == "succeeded":
                batch = self.infos[job].stored_result.decode().strip('"')
                subjects = sorted(info.args["subject"] for info in self.infos.values() if info.batch == batch)
                assert subjects == list(range(sent.args[0], sent.args[0] + app.PRODUCED)), f"produced {subjects}"
                assert len(self.reports(batch)) == 1, f"a producer's then made {len(self.reports(batch))} jobs"

    def reports(self, batch):
        return [info for info in self.infos.values() if info.name == "report" and info.args["batch_id"] == batch]

    def batch_is_whole(self, batch, sent):
        info, results = self.stored.batches[batch]
        members = sorted((i for i in self.infos.values() if i.batch == batch), key=lambda i: int(i.id.split("-")[1]))
        assert info.counts.total + info.counts.skipped == len(sent.items), f"{info} of {len(sent.items)} items"
        assert {state: getattr(info.counts, state) for state in Counter(m.state for m in members)} == Counter(
            m.state for m in members
        )
        assert results == [self.result(member.id) for member in members if member.state == "succeeded"]
        reports = self.reports(batch)
        assert 1 <= len(reports) <= 1 + len(sent.retries), f"then made {len(reports)} jobs"
        last_end = max((member.ended.timestamp() for member in members), default=0)
        assert max(report.enqueued.timestamp() for report in reports) >= last_end - _CLOCKS, "then came early"

    def guarantee_2_repeats_are_bounded(self):
        for job, runs in self.of_job.items():
            if self.was_retried(job):
                continue
            info = self.infos[job]
            assert info.retry.attempts > 1 or len(runs) <= 1, f"{job} may start only once"
            for first, second in pairwise(runs):
                if first.attempt == second.attempt and first.outcome != "snoozed":
                    recorded_by = first.end + _QUARTER_SECOND + self.slack
                    excused = first.process.killed_at <= recorded_by and first.process.killed_at < math.inf
                    assert excused or first.process.stalled_between(first.start - 60, recorded_by), f"{first} repeated"
                elif first.name != "producer":  # A producer also fails, unseen by its generator, if storage does.
                    assert first.outcome != "returned" or first.stopped, f"{first} succeeded, and spent an attempt"
                    assert first.outcome, f"{first} was lost, and spent an attempt"
        for job, info in self.infos.items():
            lost = [error for error in info.errors if error.type == "WorkerLost"]
            if info.name == "killer" and not self.may_be_cancelled(job):
                assert info.state == "failed" and info.errors[-1].type == "WorkerLost", info
            elif info.state == "failed" and lost and lost[-1] is info.errors[-1] and info.retry.attempts > 1:
                assert len(lost) >= 5, f"{job} failed for losing its worker {len(lost)} times"

    def guarantee_3_a_lost_lease_changes_nothing(self):
        for job, info in self.infos.items():
            if info.state == "succeeded" and info.name not in ("producer", "quote"):
                assert self.result(job) == self.of_job[job][-1].number, f"{job} has an earlier run's result"
        for subject, row in self.stored.latest.items():
            results = [
                self.result(job)
                for job, info in self.infos.items()
                if info.name == "unique" and info.args["subject"] == subject and info.state == "succeeded"
            ]
            assert (row and row.value) == max(results, default=None), f"latest({subject}) is {row}"

    def guarantee_4_unique_runs_take_turns(self):
        by_subject = _by(self.named["unique"], lambda run: run.subject)
        for subject, runs in by_subject.items():
            assert _most_at_once(runs) <= 1, f"runs of unique({subject}) overlap"
        for request in self.seen.unique_requests:
            if self.infos[request.job].state == "succeeded":
                assert any(run.start >= request.asked for run in self.of_job[request.job]), f"{request} was dropped"
        for subject in range(2):
            waits = [
                SimpleNamespace(start=sent.at, counts_until=self.of_job[job][0].start)
                for job, sent in self.seen.sent.items()
                if sent.name == "unique" and sent.args == (subject,) and self.of_job[job] and not self.was_retried(job)
            ]
            # One of them may be claimed, which counts as begun.
            assert _most_at_once(waits) <= 2, f"calls of unique({subject}) were not merged"
        for key, jobs in self.seen.keyed.items():
            made = [info for info in self.infos.values() if info.key == f"order-{key}"]
            assert len(jobs) == len(made) == 1, f"key {key} made {len(made)} jobs"

    def guarantee_5_each_occurrence_makes_one_job(self):
        fired = _by((i for i in self.infos.values() if i.name == "minutely"), lambda info: info.args["subject"])
        assert fired["declared"] or not self.scenario.recurring, "the declared schedule never fired"
        assert fired["put"] or (self.seen.schedule_put_at or math.inf) > self.scenario.ended - 130, "put never fired"
        for infos in filter(None, fired.values()):
            times = sorted(info.scheduled_for.timestamp() for info in infos)
            assert {later - earlier for earlier, later in pairwise(times)} <= {60}, f"fired at {times}"
            assert times[-1] > self.scenario.ended - 200, "it stopped firing"
        for run in self.named["minutely"]:
            assert run.start >= run.scheduled_for - _CLOCKS, f"{run} was early"

    def guarantee_6_nothing_is_early_or_over_a_limit(self):
        for job, sent in self.seen.sent.items():
            for run in self.of_job[job] if not self.was_retried(job) else ():
                assert run.start >= sent.asked + sent.options.get("delay", 0) - _CLOCKS, f"{run} was early"
                if after := sent.options.get("after"):
                    assert any(r.outcome == "returned" and r.end <= run.start for r in self.of_job[after.id])
        for run in self.runs:
            info = self.infos[run.job]
            if (batch := self.seen.batches.get(info.batch)) and not batch.retries:
                due = batch.asked + batch.spacing * int(run.job.split("-")[1])
                assert run.start >= due - _CLOCKS, f"{run} was early"
            for pause in self.seen.pauses:
                paused = pause.since + 5 + self.slack < run.start < pause.until and run.context[0] == pause.tenant
                assert not paused or self.woke_into(run), f"{run} began during {pause}"
        prompt = [run for run in self.runs if not self.woke_into(run)]
        windowed = (run for run in prompt if run.name in ("windowed", "snoozer"))
        for window, runs in _by(windowed, lambda run: (run.context[0], run.clock // app.PER)).items():
            assert len(runs) <= app.WINDOW, f"{len(runs)} starts in window {window}"
        for second, runs in _by(prompt if self.scenario.rate else (), lambda run: run.clock // 1).items():
            assert len(runs) <= app.RATE, f"{len(runs)} starts in second {second}"
        for subject, runs in _by(self.named["limited"], lambda run: run.subject).items():
            assert _most_at_once(runs) <= app.MOST_RUNNING, f"too many of limited({subject}) at once"
        for process, runs in _by((run for run in self.runs if not run.stopped), lambda run: run.process).items():
            assert _most_at_once(runs) <= process.slots, f"{process.name} ran more jobs at once than its host allows"
        for job, cancel in self.seen.cancels.items():
            late = [run for run in self.of_job[job] if run.start > cancel.certain_from]
            assert not late or self.was_retried(job), f"{late} began after it was cancelled"

    def guarantee_7_no_write_is_lost_or_doubled(self):
        added = self.stored.added.value.added if self.stored.added else []
        assert len(added) == len(set(added)), f"an update was applied twice: {added}"
        for info in self.infos.values():
            if info.name == "adder" and info.state == "succeeded":
                assert info.args["subject"] in added, "an update was lost"
        put = self.stored.put.value.added if self.stored.put else []
        for note in self.seen.puts:
            assert note.outcome == "unknown" or (note.token in put) == (note.outcome == "applied"), f"{note}: {put}"

    def guarantee_8_cached_reads_never_wait(self):
        assert all(run.process.role == "worker" for run in self.named["quote"]), "a reader computed"
        for note in (note for note in self.seen.reads if note.at):
            assert note.read, "a read raised"
            frozen = any(
                end - began and began <= note.at <= end + 1 and note.at >= end for began, end in note.process.stalls
            )
            assert frozen or note.at - note.asked <= app.DEADLINE + 0.01, f"a read took {note.at - note.asked} s"
            if note.read.status != "miss":
                began = self.seen.runs[note.read.value].start
                for asked, done in self.seen.invalidations:
                    assert not (began < asked and done < note.asked), "an invalidated value was served"

    def guarantee_9_no_option_is_ignored(self):
        for job, sent in self.seen.sent.items():
            info, options = self.infos[job], sent.options
            context = tuple(options.get(name) for name in ("tenant", "user", "correlation_id"))
            assert all(run.context == context for run in self.of_job[job]), f"{job} ran without its context"
            assert info.queue == options.get("queue", "default")
            assert sent.name == "unique" or info.priority == options.get("priority", "normal")
            for run in self.of_job[job]:
                assert run.attempt <= options.get("retry", info.retry).attempts, f"{run} is one attempt too many"
                if "expires" in options and not self.was_retried(job) and not self.woke_into(run):
                    expires = sent.at + options.get("delay", 0) + options["expires"]
                    assert run.start <= expires + _CLOCKS, f"{run} began after it expired"
                if run.name == "plain" and not run.process.stalls and run.end < math.inf:
                    assert run.end - run.start <= app.TIMEOUT + 1 + self.slack, f"{run} outran its timeout"


def check(scenario, stored):
    verdict = _Verdict(scenario, stored)
    for name in sorted(name for name in vars(_Verdict) if name.startswith("guarantee_")):
        try:
            getattr(verdict, name)()
        except AssertionError as violation:
            raise AssertionError(f"Guarantee {name.split('_')[1]}: {violation}") from violation
