"""Real processes, joined in a Gloo group on loopback, that run the tests' functions."""

import multiprocessing
import os
import socket
import sys
import tempfile
import traceback
import warnings
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
_PATIENCE = 240  # seconds, which allow for compiling the kernels

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["tests.support.warm_up", "tests.support.commands", "tests.oracles.binary", "harmonium.sklearn"]
)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def _serve(pipe, rank, size, store, environment):
    os.environ.update(LOOPBACK | environment)
    torch.set_num_threads(1)
    warnings.simplefilter("error")
    if store:
        dist.init_process_group("gloo", Path(store).as_uri(), rank=rank, world_size=size)
    else:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    while True:
        function, arguments, keywords = pipe.recv()
        try:
            pipe.send(function(*arguments, **keywords))
        except (Exception, KeyboardInterrupt) as error:
            error.trace = traceback.format_exc()
            pipe.send(error)


class Group:
    """Without ``joined``, the ranks only have the variables that a launcher would give them."""

    def __init__(self, size, joined=True, **environment):
        self.size, self._folder = size, tempfile.TemporaryDirectory()
        store = f"{self._folder.name}/store" if joined else None
        self.pipes, self.processes = [], []
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            forkserver.ensure_running()  # which would not find the tests' modules otherwise
        for rank in range(size):
            ours, theirs = _CONTEXT.Pipe()
            arguments = theirs, rank, size, store, environment
            process = _CONTEXT.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.pipes.append(ours)
            self.processes.append(process)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process, pipe in zip(self.processes, self.pipes, strict=True):
            process.kill()
            process.join()
            pipe.close()
        self._folder.cleanup()

    def begin(self, function, *arguments, **keywords):
        for pipe in self.pipes:
            pipe.send((function, arguments, keywords))

    def outcome(self, rank):
        assert self.pipes[rank].poll(_PATIENCE), f"Rank {rank} hangs."
        return self.pipes[rank].recv()

    def attempt(self, function, *arguments, **keywords):
        """Return what each rank returned or raised."""
        self.begin(function, *arguments, **keywords)
        return [self.outcome(rank) for rank in range(self.size)]

    def run(self, function, *arguments, **keywords):
        outcomes = self.attempt(function, *arguments, **keywords)
        for outcome in outcomes:
            assert not isinstance(outcome, BaseException), outcome.trace
        return outcomes
