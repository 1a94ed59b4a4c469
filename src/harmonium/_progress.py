"""Progress bars."""

import sys
import threading
from typing import Any, cast

from tqdm import tqdm

from harmonium._distributed.ranks import present

Bar = Any


class _Bar(cast("Any", tqdm)):  # type: ignore[misc]
    # tqdm's watchdog thread would outlive the job, and its default lock would fix the
    # multiprocessing start method.
    monitor_interval = 0
    _lock = threading.RLock()


def bar(show: bool | None, label: str, total: int, unit: str, initial: int = 0) -> Bar:
    """Return a bar. With ``show=None``, jobs that last show one on terminals and in notebooks."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return _Bar(
        desc=label,
        total=total,
        initial=initial,
        unit=f" {unit}",
        disable=present().rank > 0 or not (watched if show is None else show),
        delay=0.5 if show is None else 0,
        leave=unit == "steps",
        dynamic_ncols=True,
    )
