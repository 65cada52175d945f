"""One simulated history, from a seed: a stormy spell, a calm one, and then the verdict."""

import hashlib
import logging
from functools import partial
from random import Random

from drumbeat.storage.memory import Faults
from tests.simulation import audit, guarantees, hosts
from tests.simulation.app import Observed, make_app
from tests.simulation.users import ACTIONS, TENANTS, Users
from tests.simulation.world import Hazards, Process, simulated

_STORM = 150
_LONGEST_CALM = 3000
_SHOCKS = ["kill", "freeze", "cut_off", "stop", "deploy", "clear_queues"]


class Scenario:
    """Each seed turns on its own few features and faults, which finds more than all at once would."""

    def __init__(self, world):
        self.world, self.random = world, world.random
        random = self.random
        self.seen = Observed()
        self.users = Users(world, self.seen)
        self.actions = random.sample(ACTIONS, random.randint(3, 9))
        self.shocks = random.sample(_SHOCKS, random.randint(0, 3))
        self.rate, self.recurring = random.random() < 0.2, random.random() < 0.3
        self.versions = random.choice([[2], [2], [1, 2]])
        self.counts = {"worker": random.randint(1, 3), "client": 2}

        def sometimes(chance):
            return chance if random.random() < 0.4 else 0

        world.hazards = Hazards(
            kill=sometimes(0.002), freeze=sometimes(random.choice([0.001, 0.01])), skew=sometimes(0.45)
        )
        self.faults = Faults(
            Random(random.random()),
            empty_pages=sometimes(0.1),
            short_pages=sometimes(0.2),
            throttling=sometimes(0.05),
            lost_replies=sometimes(0.05),
            repeated_messages=sometimes(0.2),
            reordered_messages=sometimes(0.5),
            lost_messages=sometimes(0.1),
        )

    def start(self, role):
        version = self.random.choice(self.versions)
        app = partial(make_app, seen=self.seen, version=version, rate=self.rate, recurring=self.recurring)
        process = Process(self.world, role, app)
        process.version = version
        if role == "worker":
            process.spawn(hosts.timer(process))
            process.spawn(hosts.listen(process, self.random.choice([4, 24])))
        return process

    def serving(self, role):
        return [p for p in self.world.processes if p.role == role and not p.engine.stopping]

    def replenish(self):
        for role, count in self.counts.items():
            for _ in range(count - len(self.serving(role))):
                self.start(role)

    def shock(self, kind):
        victim = self.random.choice(self.serving("worker"))
        if kind in ("freeze", "cut_off"):
            victim = self.random.choice([victim, victim, *self.serving("client")])
            getattr(victim, kind)(self.random.choice([5, 40, 130]))
        elif kind == "kill":
            victim.kill()
        elif kind == "stop":
            victim.app.host.stop()
        elif kind == "deploy":
            for process in list(self.world.processes):
                process.kill()
        else:
            self.world.storage.load(self.world.storage.dump() | {"queues": {}})

    def storm(self):
        world, random = self.world, self.random
        world.storage.faults = self.faults
        while world.elapsed < _STORM:
            self.replenish()
            if self.shocks and random.random() < 0.15:
                self.shock(random.choice(self.shocks))
            else:
                client = random.choice(self.serving("client"))
                client.spawn(self.users.act(client, random.choice(self.actions)))
            world.run(random.choice([0, 0.01, 0.2, 1, 3, 10, 25]))

    def calm(self, judge):
        world = self.world
        world.storage.faults, world.hazards = Faults(), Hazards(skew=world.hazards.skew)
        self.versions, self.counts = [2], {"worker": 1}
        for worker in self.serving("worker"):
            if worker.version == 1:
                worker.app.host.stop()
        resumed = False
        while world.elapsed < _STORM + _LONGEST_CALM:
            for _ in range(3):
                self.replenish()
                world.run(10)
            if any(process.tasks for process in world.processes if process.role == "client"):
                continue
            if not resumed:
                for pause in self.seen.pauses:
                    pause.until = min(pause.until, world.now)
                for tenant in TENANTS:
                    world.finish(judge, judge.app.resume.aio(tenant=tenant))
                resumed = True
            elif any(worker.stalled_between(world.now - 65, world.now) for worker in self.serving("worker")):
                continue
            # A declared schedule starts at the first tick that reaches storage, and needs a minute more to fire.
            elif world.now >= world.first_tick_at + 70 and not audit.unfinished(world, judge.engine):
                return
        raise AssertionError(f"Guarantee 1: work is still unfinished: {audit.unfinished(world, judge.engine)[:3]}")

    def play(self):
        world = self.world
        self.storm()
        self.versions = [2]
        judge = self.start("judge")
        judge.skew = 0
        self.calm(judge)
        self.ended = world.now
        for process in list(world.processes):
            if process is not judge:
                process.kill()
        audit.check_rows(world, judge)
        guarantees.check(self, world.finish(judge, guarantees.read_back(self.seen, judge)))
        if self.random.random() < 0.2:
            audit.check_retention(world, judge)


def simulate(seed):
    """Raises AssertionError at a violation. Returns a digest of the history, which the seed alone decides."""
    logging.disable(logging.CRITICAL)
    try:
        with simulated(seed) as world:
            scenario = Scenario(world)
            scenario.play()
    finally:
        logging.disable(logging.NOTSET)
    history = [(run.job, run.process.name, run.start, run.end, run.outcome) for run in scenario.seen.runs]
    return hashlib.sha256(repr((history, sorted(world.storage.requests.items()))).encode()).hexdigest()
