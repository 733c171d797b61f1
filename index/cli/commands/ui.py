"""`ui`: the explorer in the browser."""

import os
from contextlib import nullcontext
from functools import partial
from typing import Annotated

import index
from index.cli.arguments import StorePath
from index.cli.errors import CommandError
from index.cli.output.streams import note, say
from index.cli.signatures import Option

_STORAGE_SECONDS = 10  # A person is waiting, so failing storage is reported sooner than to a job.


def ui(
    store: StorePath,
    port: Annotated[
        int | None,
        Option(
            "--port",
            min=0,
            max=65535,
            metavar="N",
            help="0 picks a free port. Default: 8642, or a free port if that is taken.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print the address without opening it.")
    ] = False,
) -> None:
    """Explore a store's tables in the browser.

    The page only reads. It is served on 127.0.0.1, at the address that is printed, until Ctrl-C.

    Example:
      bitstrata ui s3://bucket/audit
    """
    try:
        from index.ui.launch import browsing
        from index.ui.server import Server
    except ModuleNotFoundError as error:
        raise CommandError(
            f"the explorer needs {error.name}. Install bitstrata with its extra `ui`, "
            "or run: pip install starlette uvicorn"
        ) from error
    # The message of a timeout advises this variable, so it must count here too.
    timeout = None if os.environ.get("BITSTRATA_STORAGE_TIMEOUT") else _STORAGE_SECONDS
    open_store = partial(index.open, store, read_only=True, timeout=timeout)
    server = Server(open_store, store, port)
    say(server.address)
    note("Anyone on this machine who has that address can read the store. Ctrl-C stops.")
    with nullcontext() if no_browser else browsing(server.address):
        server.run()
