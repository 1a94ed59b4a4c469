"""Running a command under ``torchrun``, or any launcher that sets the same variables."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

from harmonium._errors import RankError

_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


@contextmanager
def launched(command: str, shared: bool) -> Iterator[bool]:
    """Run a block on all ranks, of which only the first prints and writes, or on that one alone.

    Yield whether there are others in it.
    """
    if not all(map(os.environ.get, _VARIABLES)) or os.environ["WORLD_SIZE"] == "1":
        yield False
    elif shared:
        with _joined(command):
            yield True
    elif os.environ["RANK"] == "0":
        yield False
    else:
        raise SystemExit(0)


@contextmanager
def _joined(command: str) -> Iterator[None]:
    import torch.distributed as dist
    from torch.distributed.rendezvous import rendezvous

    from harmonium._distributed.ranks import ALONE, timeout, together

    # torchrun's store outlives a restart, with the addresses of the dead ranks in it. Its count of
    # restarts is that of one machine, and another machine's may differ.
    one_machine = os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") if one_machine else "0"
    try:
        store, rank, size = next(rendezvous("env://", timeout=timeout()))
        store = dist.PrefixStore(f"harmonium/{attempt}", store)  # type: ignore[attr-defined]
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout())
    except RuntimeError as error:
        place = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
        raise RankError(
            f"The ranks could not all meet at {place} ({str(error).splitlines()[0]}). Start every "
            "rank, and let them reach that port. HARMONIUM_TIMEOUT sets the seconds to wait."
        ) from error
    ranks = ALONE
    try:
        with together(command) as ranks, ExitStack() as silence:
            if ranks.rank:
                silence.enter_context(redirect_stdout(io.StringIO()))
                silence.enter_context(redirect_stderr(io.StringIO()))
            yield
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        # Rank 0 has the same error, and prints it. An unforeseen one needs its traceback.
        if ranks.rank and ranks.told and type(error) is not RuntimeError:
            raise SystemExit(1) from None
        raise
    finally:
        dist.destroy_process_group()
