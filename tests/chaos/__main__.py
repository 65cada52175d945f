"""Mixed jobs on three workers, through kills, a freeze, a storage restart, a cleared queue and a faulty proxy.

At any scale it takes about six minutes, since the job that kills its workers has to outlast five leases.
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event

from drumbeat import Unavailable
from drumbeat.options import ENDED, STATES
from drumbeat.runner.azurite import Azurite
from tests.chaos import app, journal
from tests.chaos.havoc import FREEZE, Havoc
from tests.chaos.verdict import Verdict
from tests.proxy import Proxy

ROOT = Path(__file__).parents[2]
_STORM = 150
_LONGEST_CALM = 600
_LONE_A_WAVE = 6


def accept(job, n):
    """With a key, so that asking again after Unavailable cannot make a second job."""
    deadline = time.monotonic() + _STORM
    while time.monotonic() < deadline:
        with suppress(Unavailable):
            handle = job.using(key=str(n)).enqueue(n)
            journal.write("accepted", job=job.name, n=n)
            return handle
    raise TimeoutError(f"Storage never accepted {job.name}({n}).")


def feed(waves):
    began, producers = time.monotonic(), []
    for job in (app.exits, app.raises_exit, app.never_returns):
        accept(job, 0)
    for wave in range(waves):
        time.sleep(max(0, began + _STORM * wave / waves - time.monotonic()))
        producers.append(accept(app.produce, wave))
        for n in range(wave * _LONE_A_WAVE, (wave + 1) * _LONE_A_WAVE):
            accept(app.lone, n)
    return producers


def tick(over):
    """One more ticker, so that a lapsed lease waits for seconds and not for the next minute."""
    while not over.wait(5):
        with suppress(Unavailable):
            asyncio.run(app.jobs.host.tick())


def storm(havoc, kills):
    plan = [(10 + (_STORM - 10) * n / kills, havoc.kill) for n in range(kills)]
    plan += [(20, havoc.freeze), (32, havoc.clear_queues), (45, havoc.restart_storage)]
    plan += [(75, havoc.spoil_requests), (115, havoc.heal_requests), (130, havoc.stop_in_good_order)]
    plan += [(20 + FREEZE + 10, havoc.thaw)]
    began = time.monotonic()
    for when, fault in sorted(plan, key=lambda step: step[0]):
        while time.monotonic() < began + when:
            havoc.replace_the_dead()
            time.sleep(0.1)
        fault()
        print(f"{time.monotonic() - began:4.0f} s  {fault.__name__.replace('_', ' ')}", flush=True)


def calm(havoc):
    unfinished = app.jobs.find(state=[state for state in STATES if state not in ENDED])
    deadline, quiet = time.monotonic() + _LONGEST_CALM, 0
    while quiet < 2 and time.monotonic() < deadline:  # Twice, since a batch's closing job follows its last.
        havoc.replace_the_dead()
        time.sleep(5)
        quiet = 0 if (left := unfinished.count()) else quiet + 1
        print(f"{left:,} unfinished", flush=True)


def record_storage(producers):
    batches = [
        (wave, app.jobs.batch(producer.result()))
        for wave, producer in enumerate(producers)
        if producer.info().state == "succeeded"
    ]
    journal.write(
        "stored",
        waves=len(producers),
        jobs=[
            (job.name, *job.args.values(), job.state, job.errors[-1].type if job.state == "failed" else None)
            for job in app.jobs.find().infos()
        ],
        states={state: count for state in STATES if (count := app.jobs.find(state=state).count())},
        totals={key: row.value.count for key, row in app.totals.items()},
        batches=[
            {"wave": wave, "id": batch.id, "counts": asdict(batch.counts()), "results": list(batch.results())}
            for wave, batch in batches
        ],
    )


def play(folder, scale, seed):
    for name in list(os.environ):
        if name.upper().startswith(("AZURE", "DRUMBEAT", "APPLICATIONINSIGHTS")):
            del os.environ[name]
    os.environ[journal.SETTING] = str(folder)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "shared"), str(ROOT)])
    shutil.copy(ROOT / "host.json", folder)
    with chdir(folder), Azurite(folder / "storage") as azurite, Proxy(azurite.connection_string) as proxy:
        os.environ.update(AzureWebJobsStorage=proxy.connection_string)
        over = Event()
        with Havoc(azurite, proxy, folder, seed) as havoc, ThreadPoolExecutor() as threads:
            feeding, ticking = threads.submit(feed, max(1, round(50 * scale))), threads.submit(tick, over)
            try:
                storm(havoc, max(1, round(30 * scale)))
                producers = feeding.result()
                accept(app.blocks_its_loop, 0)
                calm(havoc)
            finally:
                over.set()
            ticking.result()
            record_storage(producers)


def judge(folder):
    verdict = Verdict(journal.read(folder))
    kills = verdict.events["kill"]
    print(
        f"{verdict.jobs:,} jobs, {sum(kill['victim'] != kill['pid'] for kill in kills)} SIGKILLs, "
        f"{sum(kill['victim'] == kill['pid'] for kill in kills)} calls of os._exit, "
        f"{sum(clear['messages'] for clear in verdict.events['clear'])} messages cleared, {verdict.repeats:,} repeats."
    )
    for violation, examples in verdict.violations.items():
        print(f"VIOLATION: {violation}: {len(examples):,}, such as {examples[:3]}")
    return not verdict.violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply the 50,000 jobs and 30 kills")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of victims and of spoiled requests")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="drumbeat-chaos-"))
    print(f"The journal and the workers' log are in {folder}, which is kept if anything fails.", flush=True)
    play(folder, given.scale, given.seed)
    if not judge(folder):
        return 1
    print("None lost, repeats within guarantee 2, counters exact.")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
