"""A folder of logs that grow and rotate while jobs load them, with some bad files among them."""

import gzip
import itertools
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Event, Thread

# Each log's header, and how it writes a line's tag. Half a line of CSV parses, and is mended later.
_LOGS = {"app.log": ("", '{{"tag": "{}"}}\n'), "app.csv": ("tag\n", "{}\n")}
_NUMBERED = 3  # Older logs get a name with a date.


class Logs:
    """Writes on a thread of the runner, which is never killed, so it knows every line."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.rotations = folder, 0
        self.tags: list[str] = []
        self.bad: dict[Path, str] = {}  # The files that are bad now, each with its good line's tag.
        self._numbers, self._stopping = itertools.count(), Event()
        self._thread = Thread(target=self._run, daemon=True)
        folder.mkdir()
        for name, (header, _) in _LOGS.items():
            (folder / name).write_text(header)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def mend(self) -> None:
        path, tag = self.bad.popitem()
        (draft := self.folder.with_name("mended")).write_text(f'{{"tag": "{tag}"}}\n')
        draft.replace(path)
        self.tags.append(tag)

    def _run(self) -> None:
        while not self._stopping.is_set():
            name, dice = random.choice(list(_LOGS)), random.random()
            if dice < 0.9:
                steps = self._write(name)
            else:
                steps = self._rotate(name) if dice < 0.97 else self._spoil_or_mend()
            for _ in steps:  # A job may come between any two steps.
                time.sleep(random.choice((0, 0, 0.01, 0.05)))

    def _write(self, name: str) -> Iterator[None]:
        self.tags.append(tag := f"line-{next(self._numbers)}-end")
        line = _LOGS[name][1].format(tag)
        cut = random.randrange(len(line))
        for part in (line[:cut], line[cut:]):
            with (self.folder / name).open("a") as file:
                file.write(part)
            yield

    def _rotate(self, name: str) -> Iterator[None]:
        """Do as logrotate does with `delaycompress`, and at times with `copytruncate`."""
        self.rotations += 1
        live, first = self.folder / name, self.folder / f"{name}.1"
        for number in range(_NUMBERED, 1, -1):
            older = f".{number + 1}" if number < _NUMBERED else f"-20250301-{self.rotations}"
            if (path := self.folder / f"{name}.{number}.gz").exists():
                path.rename(self.folder / f"{name}{older}.gz")
                yield
        if first.exists():
            plain = first.rename(self.folder / f"{name}.2")
            yield
            (self.folder / f"{name}.2.gz").write_bytes(gzip.compress(plain.read_bytes()))
            yield
            plain.unlink()
        if random.random() < 0.5:
            live.rename(first)
        else:
            shutil.copyfile(live, first)
        yield
        live.write_text(_LOGS[name][0])
        yield

    def _spoil_or_mend(self) -> Iterator[None]:
        if len(self.bad) > 1:
            self.mend()
        else:
            tag = f"bad-{next(self._numbers)}"
            (draft := self.folder.with_name("spoiled")).write_text(f'{{"tag": "{tag}"}}\nbroken\n')
            self.bad[draft.replace(self.folder / f"{tag}.jsonl")] = tag
        yield
