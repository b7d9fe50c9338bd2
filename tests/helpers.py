"""Running the commands as a user does, and reading what they write."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from torch import nn

from sd_repro.experiments.cli import main
from sd_repro.experiments.config.options import RuntimeOptions

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
RESULTS = Path("results/local")
SMOKE = ("profile=smoke", "device=cpu")


class Tiny(nn.Sequential):
    """The network of the checkpoint fixtures, for which LeNet's weights would be too large."""

    def __init__(self, channels, classes):
        layers = {"pool": nn.AvgPool2d(16), "pool3": nn.Identity(), "flatten": nn.Flatten()}
        super().__init__(OrderedDict(layers, linear=nn.Linear(4 * channels, classes)))


class CliResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_cli(command, *arguments):
    """Run sd-<command> in this process, which saves importing torch."""
    stdout, stderr, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with (
        mock.patch.object(sys, "argv", [f"sd-{command}", *map(str, arguments)]),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        status = 0
        try:
            getattr(main, command)()
        except SystemExit as stop:
            status = stop.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    return CliResult(status, stdout.getvalue(), stderr.getvalue())


def run_cli_checked(command, *arguments):
    result = run_cli(command, *arguments)
    assert result.status == 0, result.stderr
    return result


def start_cli(command, *arguments, **options):
    """Start sd-<command> as a process, with stdout and stderr in one pipe."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([BIN / f"sd-{command}", *arguments], text=True, **(streams | options))


def wait_for_cli(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def expire_after(check_count):
    """The deadline passes after it was checked `check_count` times."""
    answers = iter([False] * check_count)
    return mock.patch.object(RuntimeOptions, "is_past_deadline", lambda _: next(answers, True))


def write_config(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)


def read_run_files(directory=RESULTS):
    return [json.loads(path.read_text()) for path in sorted(Path(directory).glob("runs/*.json"))]
