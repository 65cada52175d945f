"""The guarantees, judged from the journal. What storage says at the end must agree with it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos import app

QUARTER = 0.25
_SLACK = 0.05  # A job writes its own times, a little after the engine reads the clock.
_RECOVERY = 10  # Retries of a request can go on for this long after storage heals.
_FAILS_WITH = {"doomed": "Permanent", "exits": "WorkerLost", "raises_exit": "SystemExit"}
_FAILS_WITH |= {"never_returns": "TimeoutError"}
_TWO_ATTEMPTS = "flaky", "raises_exit", "never_returns"


@dataclass
class Run:
    pid: int
    claim: str
    attempt: int
    start: float
    stopped: bool
    end: float = math.inf


class Verdict:
    def __init__(self, entries):
        self.violations = defaultdict(list)
        self.repeats = 0
        self.events = defaultdict(list)
        self.runs = defaultdict(list)
        self._last_start = {}
        for entry in entries:
            self.events[entry["event"]].append(entry)
            if entry["event"] == "start":
                run = Run(entry["pid"], entry["claim"], entry["attempt"], entry["time"], entry["stopped"])
                self.runs[entry["job"], entry["n"]].append(run)
                if not run.stopped:
                    self._last_start[run.claim] = run.start
            elif entry["event"] == "end":
                runs = self.runs[entry["job"], entry["n"]]
                next(run for run in reversed(runs) if run.claim == entry["claim"]).end = entry["time"]
        (stored,) = self.events["stored"]
        self._judge_jobs(stored)
        self._judge_counters(stored)
        killed = {entry["victim"] for entry in self.events["kill"]}
        for death in self.events["died"]:
            self._require(death["victim"] in killed or death["code"] in (0, -15), "A worker died by itself", death)

    def _require(self, holds, violation, example):
        if not holds:
            self.violations[violation].append(example)

    def _judge_jobs(self, stored):
        accepted = [(entry["job"], entry["n"]) for entry in self.events["accepted"] if entry["job"] != "produce"]
        accepted += [(job.name, n) for wave in range(stored["waves"]) for n, job in app.wave_of(wave)]
        accepted += [("closing", batch["id"]) for batch in stored["batches"]]
        self.jobs = len(accepted)
        ends = defaultdict(list)
        for name, n, state, error in stored["jobs"]:
            ends[name, n].append((state, error))
        for job in accepted:
            name, runs = job[0], self.runs[job]
            expected = ("failed", _FAILS_WITH[name]) if name in _FAILS_WITH else ("succeeded", None)
            if name == "once":
                self._require(len(runs) <= 1, "A job with one attempt started twice", (job, runs))
                if ends[job] == [("failed", "WorkerLost")]:
                    continue
            self._require(ends[job] == [expected], "A job is stored with the wrong end", (job, ends[job]))
            ran = any(run.end < math.inf or name in ("exits", "never_returns") for run in runs)
            self._require(ran, "A job was lost", job)
            attempts = {run.attempt for run in runs}
            if ran and name != "counted":
                allowed = {1, 2} if name in _TWO_ATTEMPTS else {1}
                self._require(attempts == allowed, "A job spent the wrong attempts", (job, runs))
            for attempt in attempts:
                for run in [run for run in runs if run.attempt == attempt][:-1]:
                    self._judge_repeat(job, run)

    def _judge_repeat(self, job, run):
        self.repeats += 1
        since = run.start - (math.inf if run.stopped else _SLACK)
        blows = self.events["kill"] + self.events["freeze"]
        struck = min((b["time"] for b in blows if b["victim"] == run.pid and b["time"] > since), default=None)
        if struck is None:
            self._require(False, "A job ran again though its worker was neither killed nor frozen", (job, run))
            return
        went_on = self._last_start.get(run.claim, 0) - run.end
        self._require(went_on <= QUARTER + _SLACK, "A worker went on past an unrecorded job", (job, round(went_on, 2)))
        # While storage fails, nothing can be recorded in time, and the bound above is all that can hold.
        if not self._was_spoiled(run.end):
            early = round(struck - run.end, 2) if run.end < struck else 0
            self._require(early <= QUARTER + _SLACK, "A job ran again that ended before the last 0.25 s", (job, early))

    def _was_spoiled(self, when):
        spells = zip(self.events["spoil"], self.events["heal"], strict=True)
        return any(spoil["time"] - QUARTER <= when <= heal["time"] + _RECOVERY for spoil, heal in spells)

    def _judge_counters(self, stored):
        counted = Counter(str(n % 3) for name, n in self.runs if name == "counted")
        self._require(stored["totals"] == counted, "A result table's count is inexact", (stored["totals"], counted))
        self._require(len(stored["batches"]) == stored["waves"], "A wave has no batch", len(stored["batches"]))
        failed = {(name, n) for name, n, state, _ in stored["jobs"] if state == "failed"}
        for batch in stored["batches"]:
            failures = sum((job.name, n) in failed for n, job in app.wave_of(batch["wave"]))
            expected = {"succeeded": app.WAVE - failures, "failed": failures, "total": app.WAVE}
            counts = {state: count for state, count in batch["counts"].items() if count}
            self._require(counts == expected, "A batch's counts are inexact", (batch["wave"], counts, expected))
            results = batch["results"]
            succeeded = {n for n, job in app.wave_of(batch["wave"]) if (job.name, n) not in failed}
            self._require(sorted(results) == sorted(succeeded), "A batch's results are wrong", batch["wave"])
            self._require(results == sorted(results), "A batch's results are out of input order", batch["wave"])
        states = Counter(state for _, _, state, _ in stored["jobs"])
        self._require(stored["states"] == states, "The app's counts are inexact", (stored["states"], states))
