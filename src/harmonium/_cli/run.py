"""A long run: its output, its checkpoint, and what happens on Ctrl-C."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from typer import Exit

from harmonium._cli.console import note
from harmonium._cli.files import check_model_output
from harmonium._distributed.ranks import present


class Run:
    """Making one checks that the model and its checkpoint can be written."""

    def __init__(
        self,
        output: Path,
        checkpoint: Path | None,
        resume: bool,
        inputs: Sequence[Path | str | None],
    ) -> None:
        self._resume, self._temporary = resume, checkpoint is None
        self._path = checkpoint or Path(f"{output}.checkpoint")
        check_model_output(output, *inputs)
        check_model_output(self._path, output, *inputs)

    @contextmanager
    def checkpointed(self) -> Iterator[Path]:
        """Yield the checkpoint's path to a block that trains the model and saves it."""
        path, writes = self._path, present().rank == 0
        if self._resume and not path.exists():
            note(f"There is no checkpoint at {path}, so training starts afresh.")
        elif writes and not self._resume and self._temporary and path.exists():
            # A forgotten --resume must not cost hours of work.
            note(f"The checkpoint of an unfinished run was moved to {path.replace(f'{path}.old')}.")
        try:
            yield path
        except KeyboardInterrupt:
            kept = f"The checkpoint is {path}. Run the same command with --resume to go on."
            note(f"Interrupted. {kept if path.exists() else 'Training had not begun.'}")
            raise Exit(130) from None
        if writes and self._temporary:
            path.unlink(missing_ok=True)
