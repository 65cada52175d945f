from random import Random

import pytest

from drumbeat.storage.azure.clock import AccountClock


class World:
    def __init__(self, error=0.0):
        self.true = 1_800_000_000.3
        self.elapsed = 0.0
        self.error = error
        self.random = Random(1)
        self.clock = AccountClock(lambda: self.true + self.error, lambda: self.elapsed)

    def wait(self, seconds):
        self.true += seconds
        self.elapsed += seconds

    def request(self, times=1, lag=0.0):
        for _ in range(times):
            sent_at = self.elapsed
            self.wait(self.random.uniform(0, 0.02))
            date = int(self.true - lag)
            self.wait(self.random.uniform(0, 0.02))
            self.clock.observe(date, sent_at)

    @property
    def miss(self):
        return abs(self.clock.now() - self.true)


def test_a_right_clock_is_never_adjusted():
    world = World()
    for _ in range(500):
        assert (world.miss, world.clock.skew()) == (0, 0)
        world.request()
        world.wait(world.random.choice([0, 0.1, 7, 3600]))


def test_nor_is_it_when_a_busy_server_dates_its_replies_late():
    world = World()
    world.request(100)
    for _ in range(100):
        world.request(lag=0.3)
        assert world.miss == 0


@pytest.mark.parametrize("error", [-86400, -5, 5, 86400])
def test_a_wrong_clock_is_corrected_by_the_first_reply(error):
    world = World(error)
    assert not world.clock.trusted
    world.request()
    assert world.clock.trusted
    assert world.miss < 1
    assert world.clock.skew() == pytest.approx(error, abs=1)
    world.request(200)
    assert world.miss < 0.51


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_jump_of_the_local_clock_is_not_followed(jump):
    world = World()
    world.request()
    world.error = jump
    assert world.miss < 1


@pytest.mark.parametrize("unseen", [-3600, -2, 2, 3600])
def test_time_that_the_monotonic_clock_missed_is_learnt_from_the_next_reply(unseen):
    world = World()
    world.request(100)
    world.true += unseen
    assert not world.clock.trusted
    world.request()
    assert (world.clock.trusted, world.miss) == (True, 0)
