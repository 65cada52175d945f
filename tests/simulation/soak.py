"""Many simulated histories: `python -m tests.simulation.soak [COUNT] [--from SEED]`. A failing seed replays exactly."""

import argparse
import multiprocessing
import sys
import time
import traceback
import warnings

from tests.simulation.scenario import simulate


def verdict(seed):
    # Dead processes' coroutines are dropped where they stood.
    sys.unraisablehook = lambda unraisable: None
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")
    try:
        simulate(seed)
    except Exception:
        return seed, traceback.format_exc()
    return seed, None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("--from", dest="first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--stop-after", type=int, default=10, help="violations")
    options = parser.parse_args()
    began, played, violations = time.monotonic(), 0, 0
    with multiprocessing.Pool(options.processes, maxtasksperchild=50) as pool:
        for seed, failure in pool.imap(verdict, range(options.first, options.first + options.count), 4):
            played += 1
            if failure:
                violations += 1
                print(f"Seed {seed}: {failure if options.count == 1 else failure.splitlines()[-1][:400]}", flush=True)
                if violations == options.stop_after:
                    break
            if played % 500 == 0:
                print(f"{played:,} seeds, {violations} violations", flush=True)
    print(f"{played:,} seeds in {time.monotonic() - began:.0f} s: {violations} violations")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
