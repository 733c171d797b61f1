"""Each system's store of each data set: loaded once, measured, and kept for later runs."""

import importlib
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import msgspec

from tools.bench.data import Dataset
from tools.bench.measuring import Row, in_new_process, peak_megabytes, timed
from tools.bench.systems import Bitstrata, Release1


class Load(msgspec.Struct):
    """What a load took. Sizes are in MB."""

    seconds: float
    cpu_seconds: float
    peak: float
    size: float
    search_seconds: float | None = None
    search_size: float | None = None


def key_of(system: Any) -> str:
    """Return a system's name as the command line and the folder have it."""
    return system.name.lower().replace(" ", "-")


class Stores:
    """The stores in `folder`. Those of the systems in `reload` are loaded again, once."""

    def __init__(self, folder: Path, reload: Collection[str], repeats: int) -> None:
        self.folder, self._reload, self._repeats = folder, reload, repeats
        self._loaded_now: set[Path] = set()

    def place(self, data: Dataset, system: Any) -> str:
        """Return the folder of a loaded store."""
        self.load(data, system)
        return str(self._place(data, system))

    def copy(self, data: Dataset, name: str) -> str:
        """Return a new copy of bitstrata's store, which may be written to."""
        shutil.rmtree(place := self.folder / name, ignore_errors=True)
        return str(shutil.copytree(self.place(data, Bitstrata), place))

    def load(self, data: Dataset, system: Any) -> Load:
        place = self._place(data, system)
        record = place.with_name(f"{place.name}.json")  # It is there only if the store is whole.
        is_stale = key_of(system) in self._reload and place not in self._loaded_now
        if is_stale or not (record.exists() and place.exists()):
            record.unlink(missing_ok=True)
            runs = [in_new_process(_load, system, data, str(place)) for _ in range(self._repeats)]
            load = Load(*map(median, zip(*runs, strict=True)))
            if data.searched and (added := in_new_process(_add_search, system, data, str(place))):
                load.search_seconds, load.search_size = added[0], added[1] - load.size
            record.write_bytes(msgspec.json.encode(load))
            self._loaded_now.add(place)
        return msgspec.json.decode(record.read_bytes(), type=Load)

    def note(self, *loads: tuple[Dataset, Any]) -> str:
        """Say so if some of these loads were not timed side by side, in this run."""
        is_new = self._loaded_now.issuperset(self._place(*each) for each in loads)
        return "" if is_new else "from an earlier run"

    def _place(self, data: Dataset, system: Any) -> Path:
        return self.folder / f"{data.name}.{key_of(system)}"


def _load(system: Any, data: Dataset, place: str) -> tuple[float, ...]:
    shutil.rmtree(place, ignore_errors=True)
    list(map(importlib.import_module, system.modules))
    began = time.process_time()
    seconds, _ = timed(system.load, data, place)
    return seconds, time.process_time() - began, peak_megabytes(), system.stored_bytes(place) / 1e6


def _add_search(system: Any, data: Dataset, place: str) -> tuple[float, float] | None:
    list(map(importlib.import_module, system.modules))
    seconds, has_one = timed(system.add_search, data, place)
    return (seconds, system.stored_bytes(place) / 1e6) if has_one else None


def load_rows(
    stores: Stores, data: Dataset, peers: Sequence[Any], rival: Any, targets: Sequence[Any]
) -> Iterator[Row]:
    """Report the loads. `targets` are the least ratios of the rival's time, CPU time and size."""
    loads = {system.name: stores.load(data, system) for system in (Bitstrata, *peers)}
    note = stores.note((data, Bitstrata), (data, rival)) if rival in peers else ""
    for work, unit, field, target in [
        ("load", "s", "seconds", targets[0]),
        ("load, by CPU time", "s", "cpu_seconds", targets[1]),
        ("stored size", "MB", "size", targets[2]),
        ("peak memory of the load", "MB", "peak", None),
        ("adding a full-text index", "s", "search_seconds", None),
        ("the size of that index", "MB", "search_size", None),
    ]:
        figures = {name: getattr(load, field) for name, load in loads.items()}
        figures = {name: figure for name, figure in figures.items() if figure is not None}
        if rival.name in figures and not field.startswith("search"):
            ratio = figures[rival.name] / figures[Bitstrata.name]
            yield Row(work, unit, figures, ratio, target, note=note)
        elif figures:
            yield Row(work, unit, figures)


def against_release_1(stores: Stores, data: Dataset) -> Iterator[Row]:
    sizes = {system.name: stores.load(data, system).size for system in (Bitstrata, Release1)}
    ours, old = sizes.values()
    yield Row("stored size", "MB", sizes, ours / old, at_most=0.75)
