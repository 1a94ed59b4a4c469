"""``harmonium lab``."""

import errno
import os
import socket
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument

from harmonium._cli.options import option

_LOOPBACK = "127.0.0.1"


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        busy = error.errno == errno.EADDRINUSE
        reason = "is in use" if busy else f"cannot be used ({os.strerror(error.errno or 0)})"
        raise OSError(f"Port {port} {reason}. Give another --port, or 0 for a free one.") from None


def lab(
    model: Annotated[
        Path | None, Argument(metavar="MODEL", help="A model file for the page 'Your model'.")
    ] = None,
    port: Annotated[int, option("0 picks a free one.", metavar="N", min=0, max=65535)] = 8642,
    browser: Annotated[bool, option("Open the lab in your browser.")] = True,
) -> None:
    """Serve an interactive lab to this computer only."""
    if find_spec("nicegui") is None:
        raise OSError('The lab is an optional extra. In the checkout, run: pip install ".[lab]"')
    with _listening(port) as listener, suppress(KeyboardInterrupt):
        from harmonium._lab.experiments.library import opened
        from harmonium._lab.server import serve

        serve(listener, opened(model, str(model)) if model else None, browser)
