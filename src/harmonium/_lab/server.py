"""The web server."""

import socket
import warnings
import webbrowser
from pathlib import Path
from threading import Thread

import uvicorn
from fastapi import FastAPI
from nicegui import ui

from harmonium._lab.experiments.doubts import relayed
from harmonium._lab.experiments.library import Opened
from harmonium._lab.frame import PAGES
from harmonium._lab.guard import MESSAGE_LIMIT, guards
from harmonium._lab.pages import gibbs, learning, meanfield, model

_PATIENCE = 60  # seconds, for a page to be built and for a sleeping tab to come back
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32" fill="#0b7285">'
    '<path d="M6 25 16 7l10 18" fill="none" stroke="#0b7285" stroke-width="2"/>'
    '<circle cx="16" cy="7" r="6"/><circle cx="6" cy="25" r="6"/><circle cx="26" cy="25" r="6"/>'
    "</svg>"
)


def serve(listener: socket.socket, opened: Opened | None, browser: bool) -> None:
    """Serve the lab on a listening socket, until Ctrl-C."""

    async def your_model() -> None:
        await model.page(opened)

    builders = gibbs.page, meanfield.page, learning.page, your_model
    for (path, title), build in zip(PAGES.items(), builders, strict=True):
        ui.page(path, title=f"{title} · Harmonium lab", response_timeout=_PATIENCE)(build)
    ui.add_css(Path(__file__).with_name("lab.css"), shared=True)

    host, port = listener.getsockname()
    app = FastAPI(openapi_url=None, middleware=guards(host))
    ui.run_with(
        app,
        favicon=_ICON,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=_PATIENCE,
        gzip_middleware_factory=None,
    )
    # NiceGUI looks for its server among all objects, and one of PyTorch's warns when it is seen.
    warnings.filterwarnings("ignore", "`torch.distributed.reduce_op`", FutureWarning)

    address = f"http://{host}:{port}{[*PAGES][-1 if opened else 0]}"
    print(f"The lab is at {address} (Ctrl-C stops it)", flush=True)
    if browser:  # a browser in the terminal would not return
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    config = uvicorn.Config(app, log_level="warning", ws="wsproto", ws_max_size=MESSAGE_LIMIT)
    with relayed():
        uvicorn.Server(config).run([listener])
