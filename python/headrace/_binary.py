"""Finds the binary and runs it: its log is shown, signals reach it, and it ends when we do."""

import codecs
import contextlib
import importlib.metadata
import os
import selectors
import shutil
import signal
import subprocess
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from pathlib import Path

from headrace._errors import InputError, RunError

KEPT_LOG = 16384  # characters, of which an error takes up to 2,048
CLEAR_LINE = "\r\033[K"

# preexec_fn could deadlock in a process with threads, so a small interpreter asks for the signal
# (1 is PR_SET_PDEATHSIG) and then becomes the binary.
LAUNCHER = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


def _candidates() -> Iterator[str]:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("headrace") or ():
            if file.name == "headrace":
                yield os.path.normpath(str(file.locate()))
    package = Path(__file__).resolve().parent
    yield str(package.parent / "bin" / "headrace")  # pip install --target
    yield str(package.parent.parent / "build" / "headrace")  # scripts/build, in a checkout
    if package.match("share/headrace/python/headrace"):  # cmake --install
        yield str(package.parents[3] / "bin" / "headrace")
    yield "headrace"


def find() -> str:
    chosen = os.environ.get("HEADRACE_BINARY")
    for candidate in [chosen] if chosen else _candidates():
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    if chosen:
        raise InputError(f"HEADRACE_BINARY is {chosen!r}, which is not a program; unset it")
    raise RunError("the headrace binary is missing; run `pip install .` in Headrace's repository")


def version() -> str:
    return call(["--version"], quiet=True).split()[-1]


def _open_log(quiet: bool) -> tuple[int, int]:
    """The binary redraws its status line only on a terminal, so it gets one if we have one."""
    with contextlib.suppress(AttributeError, OSError, ValueError, termios.error):
        if not quiet and sys.stderr.isatty():
            size = termios.tcgetwinsize(sys.stderr.fileno())
            ours, theirs = os.openpty()
            tty.setraw(theirs)
            termios.tcsetwinsize(theirs, size)
            return ours, theirs
    return os.pipe()


@contextlib.contextmanager
def _passing_signals(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Ctrl-C and SIGTERM go to the binary first, and take their usual course once it has ended."""
    received: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        received.append(number)
        process.send_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    former = {
        number: signal.signal(number, pass_on)
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[-1])


def _show(text: str) -> None:
    # `2>&1 | tee log` loses its reader to the same Ctrl-C that asks for a checkpoint.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _read(fd: int) -> bytes:
    try:
        return os.read(fd, 65536)
    except OSError:  # how a terminal says that its other end is closed
        return b""


def _collect(output_fd: int, log_fd: int, quiet: bool) -> tuple[str, str]:
    """The whole output, and the end of the log."""
    output, log = bytearray(), ""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with selectors.DefaultSelector() as selector:
        for fd in (output_fd, log_fd):
            selector.register(fd, selectors.EVENT_READ)
        while selector.get_map():
            # With a timeout, as a signal that another thread takes would not wake this one.
            for key, _ in selector.select(0.2):
                if not (data := _read(key.fd)):
                    selector.unregister(key.fd)
                elif key.fd == output_fd:
                    output += data
                else:
                    text = decoder.decode(data)
                    log = (log + text)[-KEPT_LOG:]
                    if not quiet:
                        _show(text)
    return output.decode(errors="replace"), log


def _failure(command: str, status: int, log: str) -> InputError | RunError:
    _, found, message = f"\n{log}".replace(CLEAR_LINE, "\n").rpartition("\nerror: ")
    if found and status in (1, 2):
        message = message.strip().replace(f"{os.devnull}: ", "")  # the stand-in for a config
        return InputError(message) if status == 2 else RunError(message)
    how = f"by signal {-status}" if status < 0 else f"with status {status}"
    hint = ", which often means that memory ran out" if status == -signal.SIGKILL else ""
    return RunError(f"`headrace {command}` ended {how}{hint}\n{log[-1000:]}".strip())


def call(arguments: Sequence[str], *, quiet: bool = False, reports: bool = False) -> str:
    """The command's output. With `reports`, that is returned even if the command then fails."""
    command = [sys.executable, "-ISc", LAUNCHER, str(os.getpid()), find(), *arguments]
    log_fd, their_log_fd = _open_log(quiet)
    with open(log_fd, "rb"):
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=their_log_fd,
                env={**os.environ, "HEADRACE_PYTHON": sys.executable},
                # Or one Ctrl-C would reach it twice, and the second stops it with no checkpoint.
                start_new_session=True,
            )
        finally:
            os.close(their_log_fd)
        with _passing_signals(process), process:
            assert process.stdout
            try:
                output, log = _collect(process.stdout.fileno(), log_fd, quiet)
            except BaseException:
                process.kill()
                raise
    if process.returncode and not (reports and output and process.returncode in (1, 2)):
        raise _failure(arguments[0], process.returncode, log)
    return output
