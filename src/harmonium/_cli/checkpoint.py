"""A long run's checkpoint, and what happens on Ctrl-C."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typer import Exit

import harmonium as hm
from harmonium._cli.console import note


class Checkpoint:
    """Making one checks that the model and its checkpoint can be written."""

    def __init__(self, path: Path | None, output: Path, *inputs: Path | str | None) -> None:
        self.path, self._temporary = path or Path(f"{output}.checkpoint"), path is None
        hm.check_output(output, *inputs, holds="model")
        self._temporary &= hm.check_output(self.path, output, *inputs, holds="model").written_here

    @contextmanager
    def kept(self, resume: bool) -> Iterator[Path]:
        """Yield its path to a block that trains the model and saves it."""
        path = self.path
        if resume and not path.exists():
            note(f"There is no checkpoint at {path}, so training starts afresh.")
        elif not resume and self._temporary and path.exists():
            # A forgotten --resume must not cost hours of work.
            note(f"The checkpoint of an unfinished run was moved to {path.replace(f'{path}.old')}.")
        try:
            yield path
        except KeyboardInterrupt:
            kept = f"The checkpoint is {path}. Run the same command with --resume to go on."
            note(f"Interrupted. {kept if path.exists() else 'Training had not begun.'}")
            raise Exit(130) from None
        if self._temporary:
            path.unlink(missing_ok=True)
