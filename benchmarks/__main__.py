"""Measure Drumbeat beside its peers. With no names, it runs every scenario and writes the tables and the chart."""

import argparse
import sys
import time
import traceback

from benchmarks import report
from benchmarks.rig.bench import Bench
from benchmarks.rig.stage import ROOT, Missing, redis_server
from benchmarks.scenarios import HEADLINE, SCENARIOS, title


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="scenarios to run, or `headline` for the main table")
    parser.add_argument("--list", action="store_true", help="name the scenarios")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs of each measurement (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply the job counts; targets assume 1")
    parser.add_argument("--publish", action="store_true", help="also write the chart to docs/benchmarks.svg")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in (*SCENARIOS, "headline")]:
        parser.error(f"There is no scenario {unknown[0]!r}. Choose from: headline, {', '.join(SCENARIOS)}.")
    if given.runs < 1 or not given.scale > 0:
        parser.error("--runs and --scale must be above 0.")
    if given.publish and (given.names not in ([], ["headline"]) or given.scale != 1):
        parser.error("--publish needs the whole headline table at full size. Drop the names and --scale.")
    return given


def main() -> int:
    given = arguments()
    if given.list:
        print("\n".join(f"{name:<12}{title(name)}" for name in SCENARIOS))
        return 0
    whole = not given.names or "headline" in given.names
    if whole:
        redis_server()
    names = [each for name in given.names or SCENARIOS for each in (HEADLINE if name == "headline" else [name])]
    bench, results, broken = Bench(given.runs, given.scale), {}, []
    for name in dict.fromkeys(names):
        print(f"{name}: {title(name)}", flush=True)
        began, results[name] = time.monotonic(), []
        try:
            for row in SCENARIOS[name].run(bench):
                results[name].append(row)
                print(report.line(row), flush=True)
        except Missing:
            raise
        except Exception:
            traceback.print_exc()
            broken.append(name)
        print(f"  ({time.monotonic() - began:.0f} s)\n", flush=True)
    verdicts = [row.verdict for rows in results.values() for row in rows]
    print(f"Targets: {verdicts.count('met')} met, {verdicts.count('missed')} missed.")
    if whole:
        files = {"benchmarks/results.md": report.markdown(results, given.runs, given.scale)}
        files["benchmarks/results.svg"] = chart = report.chart(results)
        if given.publish and not broken:
            files["docs/benchmarks.svg"] = chart
        for path, text in files.items():
            (ROOT / path).write_text(text, encoding="utf-8")
            print(f"Wrote {path}.")
    if broken:
        print(f"These failed, so their figures are missing: {', '.join(broken)}.", file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Missing as error:
        sys.exit(str(error))
