"""`python -m tools.simulation`: run many seeds, or replay one with every call shown."""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

from tools.simulation.run import Outcome, simulate
from tools.simulation.sabotage import SAFEGUARDS, TABLE_SAFEGUARDS

_SAFEGUARDS = SAFEGUARDS | TABLE_SAFEGUARDS


def _run(
    options: argparse.Namespace, seed: int, trace: Callable[[str], object] | None = None
) -> Outcome:
    with _SAFEGUARDS[options.without]() if options.without else nullcontext():
        return simulate(seed, trace, options.tables)


def _outcomes(options: argparse.Namespace) -> Iterator[Outcome]:
    run, seeds = partial(_run, options), range(options.first, options.first + options.seeds)
    if options.jobs == 1:
        yield from map(run, seeds)
    else:
        # A worker cannot import a function of a package's `__main__`, so it must inherit it.
        with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
            yield from pool.imap(run, seeds, chunksize=20)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run them")
    parser.add_argument("--seed", type=int, help="replay this seed alone")
    parser.add_argument("--tables", action="store_true", help="use a table, not bare streams")
    parser.add_argument("--without", choices=_SAFEGUARDS, help="switch this safeguard off")
    options = parser.parse_args()
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if options.seed is not None:
        print(outcome := _run(options, options.seed, print))
        return int(outcome.failure is not None)

    began, failures = time.monotonic(), 0
    seen: Counter[str] = Counter()
    for outcome in _outcomes(options):
        seen += outcome.seen
        if outcome.failure:
            failures += 1
            print(outcome, *(["--without", options.without] if options.without else []), flush=True)
    for path, count in sorted(seen.items(), key=lambda item: item[0].lower()):
        print(f"{count:>10,}  {path}")
    print(f"{options.seeds:,} seeds, {failures} failed, {time.monotonic() - began:.0f} s")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
