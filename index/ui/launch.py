"""Opens the page in a browser, without putting the token where other users can read it."""

import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={address}">
<title>bitstrata</title>
<a href="{address}">Open the explorer</a>
"""


@contextmanager
def browsing(address: str) -> Iterator[None]:
    """Start a browser on a private file that leads to `address`, and keep the file for the block.

    Every user of a machine can see the arguments with which a program was started.
    """
    with tempfile.NamedTemporaryFile("w", prefix="bitstrata-", suffix=".html") as page:
        page.write(_PAGE.format(address=html.escape(address)))
        page.flush()
        # Some browsers do not return until they are closed.
        threading.Thread(
            target=webbrowser.open, args=[Path(page.name).as_uri()], daemon=True
        ).start()
        yield
