"""Running the code of an older release, in a process of its own."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

RELEASES = {1: "1742a1b", 2: "fde6905"}

# Evaluates each line of its input, and answers with a line. `pause()` waits for one more.
_SERVER = """
import sys, index, persist, persist.blob, persist.testing
from datetime import timedelta
def pause(_):
    print("paused", flush=True)
    input()
blob = persist.testing.FaultyBlob(persist.blob.open_blob(sys.argv[1]))
for line in sys.stdin:
    try:
        print("ok", eval(line), flush=True)
    except persist.PersistError as error:
        print(type(error).__name__, error, flush=True)
"""


def check_out(repository, parent, number):
    """Return a folder with the code of a release, named by its number."""
    commit, folder = RELEASES[number], parent / str(number)
    command = ["git", "-C", repository, "archive", commit, "persist", "index"]
    found = shutil.which("git") and subprocess.run(command, capture_output=True, check=False)
    if not found or found.returncode:
        pytest.skip(f"needs a git clone that has the commit {commit} of release {number}")
    with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@contextmanager
def running(code, store):
    """Yield a function that gives the release a line of Python, and returns its answer."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": code}
    environment = {**os.environ, "PYTHONPATH": str(code)}
    command = [sys.executable, "-c", _SERVER, store]
    with subprocess.Popen(command, env=environment, **options) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        try:
            assert ask("persist.log.objects.FORMAT_VERSION") == f"ok {code.name}"
            yield ask
        finally:
            process.kill()
