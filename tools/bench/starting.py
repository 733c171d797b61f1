"""A count as a whole process, from its start to its end."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import index
import persist
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.measuring import Row, Timings, timed
from tools.bench.stores import Stores
from tools.bench.systems import Bitstrata, Lance
from tools.bench.work import Task

_RUNS = 11
_LANCE = "import lance, sys; print(lance.dataset(sys.argv[1]).count_rows(sys.argv[2]))"


def compile_ours() -> None:
    """Do as pip does when it installs, and did for the peers."""
    for package in (index, persist):
        compileall.compile_dir(package.__path__[0], quiet=1)


def whole_process(stores: Stores, data: Dataset, task: Task) -> Iterator[Row]:
    compile_ours()
    ours = Path(sys.executable).with_name("bitstrata")
    commands = {
        Bitstrata.name: [ours, "count", stores.place(data, Bitstrata), "t"],
        Lance.name: [sys.executable, "-c", _LANCE, stores.place(data, Lance)],
    }
    results = {name: Timings() for name in commands}
    for query in task.measured[:_RUNS]:
        for name, command in commands.items():
            seconds, output = timed(subprocess.check_output, [*command, query.sql])
            results[name].times.append(seconds * 1e3)
            results[name].answers.append(output)
    check(task.name, {name: timings.answers for name, timings in results.items()})
    times = {name: timings.median for name, timings in results.items()}
    yield Row(task.name, "ms", times, times[Lance.name] / times[Bitstrata.name], 1)
