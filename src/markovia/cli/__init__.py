"""The command line: a thin layer over the library, with no mathematics."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

import typer

from markovia.cli import terminal
from markovia.cli.app import app
from markovia.cli.second_compiler import second_compiler
from markovia.engine.threads import thread_count


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command. A mistake ends in one line on standard error and a status other than 0."""
    is_own_fit = arguments is None and sys.argv[1:2] == ["fit"]
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        # Polars, which reads the files, would otherwise start a thread for every core.
        os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count()))
        with terminal.capturing_warnings(), second_compiler() if is_own_fit else nullcontext():
            status = app([*arguments] or ["--help"], prog_name="markovia", standalone_mode=False)
    except typer.TyperException as error:  # a command that was mistyped
        command = getattr(getattr(error, "ctx", None), "command_path", "markovia")
        terminal.fail(f"{error.format_message()} See '{command} --help'.")
        status = 2
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        terminal.fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = 1
    except (ValueError, NotImplementedError, MemoryError) as error:
        terminal.fail(str(error) or "there is not enough memory; try fewer rows or states")
        status = 1
    sys.exit(status or 0)
