"""Process 1 of the sandbox: starts the judge and the solutions, confines them and keeps the time.

Solutions are forked from here, so this process must never read the request, which holds the tests.
When it ends, the kernel ends every other process of the sandbox.
"""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
import time
from typing import Any, BinaryIO, NoReturn, cast

import sandbox_judge
import sandbox_solution
from sandbox_values import MAX_MESSAGE

TICK = 0.1
MAX_THREADS, MAX_FILES, MAX_DESCRIPTORS = 32, 4096, 64
# From linux/prctl.h and linux/seccomp.h.
PR_SET_DUMPABLE, SET_MODE_FILTER, NEW_LISTENER, LET_CONTINUE = 4, 1, 8, 1
RECEIVE_CALL, ANSWER_CALL = 0xC0502100, 0xC0182101

libc = ctypes.CDLL(None, use_errno=True)


def system_call(settings: dict[str, Any], name: str, *arguments: int | bytes) -> int:
    """Python has no seccomp, and builds for old C libraries, as conda's are, lack the others."""
    words = (settings["calls"][name], *arguments)
    result: int = libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words))
    if result < 0:
        raise OSError(f"{name} failed: {os.strerror(ctypes.get_errno())}")
    return result


def install_filter(settings: dict[str, Any], name: str, flags: int = 0) -> int:
    code = ctypes.create_string_buffer(bytes.fromhex(settings[name]))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    return system_call(settings, "seccomp", SET_MODE_FILTER, flags, program)


def confine(settings: dict[str, Any], streams: list[int], kept: int) -> None:
    """Leaves the process three streams, `kept` as descriptor 3, and no way to more."""
    for target, source in enumerate([*streams, kept]):
        os.dup2(source, target)
    os.closerange(4, 1024)
    for limit, most in (
        (resource.RLIMIT_AS, settings["memory"]),
        (resource.RLIMIT_FSIZE, MAX_MESSAGE),
        (resource.RLIMIT_NOFILE, MAX_DESCRIPTORS),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(limit, (most, most))
    install_filter(settings, "allowed")


def processor_time(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid makes it


def be_judge(settings: dict[str, Any], supervisor: socket.socket) -> NoReturn:
    confine(settings, [0, 1, 2], supervisor.detach())
    request = json.loads(sys.stdin.buffer.read())
    report, nowhere = os.fdopen(os.dup(1), "w"), os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    print("\nconfined", file=report, flush=True)
    # It stays open until the verdict is out, as closing it ends the sandbox.
    supervisor = socket.socket(fileno=3)
    print(json.dumps(sandbox_judge.verdict(supervisor, request)), file=report)
    report.close()
    os._exit(0)


class Supervisor:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.nowhere = os.open(os.devnull, os.O_RDWR)
        self.rationed = install_filter(settings, "rationed", NEW_LISTENER)
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.judge = os.fork()
        if self.judge == 0:
            be_judge(settings, theirs)
        theirs.close()
        os.dup2(self.nowhere, 0)
        self.events = select.poll()
        self.events.register(self.control, select.POLLIN)
        self.events.register(self.rationed, select.POLLIN)
        self.events.register(1, 0)  # reports an error once Headrace stops reading, or dies
        self.solution = self.exit_notice = 0
        self.threads = self.files = 0
        self.spent = self.counted = 0.0
        self.timed_out = False

    def start_solution(self) -> None:
        ours, theirs = socket.socketpair()
        given, printed = (system_call(self.settings, "memfd_create", n, 0) for n in (b"in", b"out"))
        self.solution = os.fork()
        if self.solution == 0:
            self.control.detach()
            ours.detach()
            confine(self.settings, [given, printed, self.nowhere], theirs.detach())
            sandbox_solution.main(cast(BinaryIO, socket.socket(fileno=3).makefile("rwb")))
        socket.send_fds(self.control, [b"started"], [ours.fileno(), given, printed])
        for descriptor in (ours.detach(), theirs.detach(), given, printed):
            os.close(descriptor)
        self.threads, self.timed_out = 0, False
        self.spent, self.counted = 0.0, processor_time(self.judge)

    def await_solution(self) -> None:
        self.exit_notice = system_call(self.settings, "pidfd_open", self.solution, 0)
        self.events.register(self.exit_notice, select.POLLIN)

    def report_ending(self) -> None:
        self.events.unregister(self.exit_notice)
        os.close(self.exit_notice)
        status = os.waitstatus_to_exitcode(os.waitpid(self.solution, 0)[1])
        ending = f"The program exited with status {status}." if status else ""
        if self.timed_out:
            ending = f"The program ran out of time ({self.settings['seconds']:g} s)."
        elif status < 0:
            ending = f"The program crashed ({signal.strsignal(-status)})."
        self.control.send(json.dumps([self.timed_out, ending]).encode())
        self.solution = self.exit_notice = 0
        self.spent, self.counted = 0.0, processor_time(self.judge)

    def ration(self) -> None:
        """Threads and files take kernel memory that no resource limit bounds for root."""
        call = bytearray(80)
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has gone
            fcntl.ioctl(self.rationed, RECEIVE_CALL, call)
            identity, _, _, number = struct.unpack_from("QIIi", call)
            if number == self.settings["calls"]["clone"]:
                self.threads += 1
                refusal = errno.EAGAIN if self.threads > MAX_THREADS else 0
            else:
                self.files += 1
                refusal = errno.ENOSPC if self.files > MAX_FILES else 0
            answer = struct.pack("QqiI", identity, 0, -refusal, 0 if refusal else LET_CONTINUE)
            fcntl.ioctl(self.rationed, ANSWER_CALL, answer)

    def keep_time(self) -> None:
        """Charges processor time, and ticks spent asleep, but little for waiting on a busy core."""
        total = sum(processor_time(pid) for pid in (self.judge, self.solution) if pid)
        used, self.counted = total - self.counted, total
        self.spent += TICK if used < TICK / 100 else max(used, TICK / 20)
        if self.spent <= self.settings["seconds"]:
            return
        if self.timed_out or not self.solution:  # the tests themselves are stuck
            os._exit(0)
        os.kill(self.solution, signal.SIGKILL)
        self.spent, self.timed_out = 0.0, True

    def obey(self) -> None:
        order = self.control.recv(16)
        if order == b"start" and not self.solution:
            self.start_solution()
        elif order in (b"wait", b"kill") and self.solution and not self.exit_notice:
            if order == b"kill":
                os.kill(self.solution, signal.SIGKILL)
            self.await_solution()
        else:
            os._exit(0)

    def run(self) -> NoReturn:
        due = time.monotonic() + TICK
        while True:
            for descriptor, _ in self.events.poll(max(due - time.monotonic(), 0) * 1000):
                if descriptor == 1:
                    os._exit(0)
                elif descriptor == self.rationed:
                    self.ration()
                elif descriptor == self.exit_notice:
                    self.report_ending()
                else:
                    self.obey()
            if time.monotonic() >= due:
                self.keep_time()
                due = time.monotonic() + TICK


def main(text: str) -> NoReturn:
    settings = json.loads(text)
    os.environ.clear()
    sys.argv = [sandbox_solution.FILE]
    sys.path += settings["packages"]
    libc.prctl(PR_SET_DUMPABLE, ctypes.c_long(0))
    Supervisor(settings).run()
