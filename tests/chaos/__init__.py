"""Real faults on Azurite and real worker processes: `python -m tests.chaos`."""
