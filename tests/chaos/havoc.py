"""Three workers behind a proxy, and the faults that strike them."""

import math
import signal
import subprocess
import sys
import time
from random import Random

from azure.storage.queue import QueueClient

from drumbeat.engine.core import LEASE
from tests.chaos import journal
from tests.chaos.app import jobs

WORKERS = 3
FREEZE = LEASE + 15
_SPOILED_SHARE = 0.04


class Havoc:
    def __init__(self, azurite, proxy, folder, seed):
        self._azurite = azurite
        self._proxy = proxy
        self._folder = folder
        self._random = Random(seed)
        self._spared = set()  # Frozen, or stopping.
        self._workers = []

    def __enter__(self):
        self.replace_the_dead()
        return self

    def __exit__(self, *error):
        for worker in self._workers:
            worker.kill()
            worker.wait()

    def replace_the_dead(self):
        for worker in [worker for worker in self._workers if worker.poll() is not None]:
            journal.write("died", victim=worker.pid, code=worker.returncode)
            self._workers.remove(worker)
        while len(self._workers) < WORKERS:
            command = [sys.executable, "-m", "drumbeat", "worker", "--app", "tests.chaos.app:jobs"]
            with (self._folder / "workers.log").open("ab") as log:
                self._workers.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def kill(self):
        victim = self._victim()
        victim.kill()
        journal.write("kill", victim=victim.pid)
        victim.wait()

    def stop_in_good_order(self):
        victim = self._victim()
        self._spared.add(victim)
        victim.terminate()
        journal.write("terminate", victim=victim.pid)

    def freeze(self):
        self._frozen = self._victim()
        self._spared.add(self._frozen)
        self._frozen.send_signal(signal.SIGSTOP)
        journal.write("freeze", victim=self._frozen.pid)

    def thaw(self):
        journal.write("thaw", victim=self._frozen.pid)
        self._frozen.send_signal(signal.SIGCONT)
        self._spared.remove(self._frozen)

    def restart_storage(self):
        journal.write("spoil")
        self._azurite.stop()
        self._azurite.start()
        journal.write("heal")

    def clear_queues(self):
        for lane in jobs.host.lanes:
            if lane.priority != "low":  # Never used, so never made.
                with QueueClient.from_connection_string(self._azurite.connection_string, lane.name) as queue:
                    waiting = queue.get_queue_properties().approximate_message_count
                    queue.clear_messages()
                journal.write("clear", messages=waiting)

    def spoil_requests(self):
        def sometimes(request):
            return self._random.random() < _SPOILED_SHARE

        journal.write("spoil")
        self._proxy.drop_replies(math.inf, sometimes)
        self._proxy.answer(503, times=math.inf, when=sometimes)

    def heal_requests(self):
        self._proxy.heal()
        journal.write("heal")

    def _victim(self):
        """A worker that has just started or ended a job, or failing that the likeliest to."""

        def idle_for(worker):
            file = self._folder / f"{worker.pid}.jsonl"
            return time.time() - file.stat().st_mtime if file.exists() else math.inf

        deadline = time.monotonic() + 3
        while True:
            self.replace_the_dead()
            exposed = [worker for worker in self._workers if worker not in self._spared]
            if busy := [worker for worker in exposed if idle_for(worker) < 0.05]:
                return self._random.choice(busy)
            if time.monotonic() > deadline:
                return min(exposed, key=idle_for)
            time.sleep(0.02)
