"""The hosts and disks of the fault drill.

The drill runs in network, mount and process namespaces of its own. Nothing in them has a name that
the machine can see, and the kernel removes it all when the drill ends, however it ends.
"""

import ctypes
import errno
import os
import shlex
import shutil
import signal
import subprocess
import uuid
from collections.abc import Iterable
from pathlib import Path

from programs import Command, free_port, run, words

SUBNET = "198.18.0"  # reserved for benchmarks
DISK_MEGABYTES = {"redis": 1024, "run": 64, "spool": 4}
PR_SET_PDEATHSIG = 1
LIBC = ctypes.CDLL(None)


def end_with_parent() -> None:
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def isolated(command: Command) -> list[str]:
    """The first process there is a shell, which collects the orphans of those that are killed."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    return words(["unshare", *user, *spaces, "sh", "-c", '"$@"; exit $?', "sh", *command])


def why_no_namespaces() -> str | None:
    for program in ("unshare", "nsenter", "ip", "tc", "mount", "hostname"):
        if not shutil.which(program):
            return f"{program} is not on the PATH"
    probe = "ip link add type bridge && ip link add type veth && mount -t tmpfs tmpfs /tmp"
    done = subprocess.run(isolated(["sh", "-c", probe]), capture_output=True, text=True)
    return None if done.returncode == 0 else done.stderr.strip() or "unshare failed"


class Loopback:
    """Every host is this machine, and every disk a folder."""

    def __init__(self, home: Path) -> None:
        self.home = home
        for disk in DISK_MEGABYTES:
            self.disk(disk).mkdir(parents=True)

    def disk(self, name: str) -> Path:
        return self.home / "disks" / name

    def wipe_disks(self) -> None:
        for disk in DISK_MEGABYTES:
            for entry in self.disk(disk).iterdir():
                shutil.rmtree(entry)

    def address(self, host: str) -> str:
        return "127.0.0.1"

    def port(self) -> int:
        return free_port()

    def on(self, host: str, command: Command) -> list[str]:
        return words(command)

    def mpirun_options(self, hosts: list[str]) -> Command:
        return [
            *("--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self,vader"),
            *("--mca", "btl_vader_backing_directory", self.home),
        ]


class Namespaces(Loopback):
    """Hosts on one bridge, each with its own network, name and boot id, and disks of tmpfs."""

    def __init__(self, home: Path, hosts: Iterable[str]) -> None:
        super().__init__(home)
        for disk, size in DISK_MEGABYTES.items():
            run(["mount", "-t", "tmpfs", "-o", f"size={size}m", "tmpfs", self.disk(disk)])
        run(["ip", "link", "add", "name", "switch", "up", "type", "bridge"])
        run(["ip", "link", "set", "switch", "address", "02:00:00:00:00:01"])
        run(["ip", "address", "add", f"{SUBNET}.1/24", "dev", "switch"])
        self.keepers: dict[str, subprocess.Popen[bytes]] = {}
        for host in hosts:
            self.add(host)
        self.write_remote_shell()

    def add(self, host: str) -> None:
        keeper = self.keepers[host] = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec sleep infinity"],
            stdout=subprocess.PIPE,
        )
        if not (keeper.stdout and keeper.stdout.readline()):
            raise OSError(f"cannot make the namespaces of {host}")
        peer: Command = ["peer", "name", "eth0", "netns", keeper.pid]
        run(["ip", "link", "add", "name", host, "type", "veth", *peer])
        run(["ip", "link", "set", host, "master", "switch", "up"])
        # A learner skips the lease of one that died under its own kernel, which it knows by this.
        boot_id = self.home / f"{host}.boot"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        setup = f"""
            hostname {host}
            mount --bind "$0" /proc/sys/kernel/random/boot_id
            ip address add {self.address(host)}/24 dev eth0
            ip link set eth0 up
            ip link set lo up"""
        run(self.on(host, ["sh", "-ec", setup, boot_id]))

    def write_remote_shell(self) -> None:
        """What mpirun calls in place of ssh."""
        cases = "".join(
            f'{self.address(host)}) exec {shlex.join(self.on(host, ["sh", "-c"]))} "$*" ;;\n'
            for host in self.keepers
        )
        shell = self.home / "enter-host"
        shell.write_text(f"#!/bin/sh\nhost=$1\nshift\ncase $host in\n{cases}esac\nexit 255\n")
        shell.chmod(0o700)

    def address(self, host: str) -> str:
        return f"{SUBNET}.{2 + list(self.keepers).index(host)}"

    def port(self) -> int:
        return 6379

    def on(self, host: str, command: Command) -> list[str]:
        keeper = self.keepers[host].pid
        return words(["nsenter", "--target", keeper, "--net", "--uts", "--mount", *command])

    def mpirun_options(self, hosts: list[str]) -> Command:
        places = ["--host", ",".join(map(self.address, hosts)), "--leave-session-attached"]
        return [*places, "--mca", "plm_rsh_agent", "enter-host", "--mca", "btl", "self,tcp"]

    def cut(self, host: str, one_way: bool) -> None:
        """Drops its packets in silence: all, or only those that are sent to it."""
        run(["tc", "qdisc", "add", "dev", host, "root", "pfifo", "limit", 0])
        if not one_way:
            run(["ip", "link", "set", host, "nomaster"])

    def heal(self, host: str) -> None:
        run(["ip", "link", "set", host, "master", "switch"])
        run(["tc", "qdisc", "delete", "dev", host, "root"])

    def fill(self, disk: str) -> None:
        """Takes what is free, so it must be called again after others have removed files."""
        folder = self.disk(disk)
        # Shrinking the disk first spares the memory of filling a large one.
        if shutil.disk_usage(folder).free > 64 << 20:
            self.resize(disk, (shutil.disk_usage(folder).used >> 20) + 16)
        with open(folder / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self, disk: str) -> None:
        (self.disk(disk) / "filler").unlink()
        self.resize(disk, DISK_MEGABYTES[disk])

    def resize(self, disk: str, megabytes: int) -> None:
        size = f"remount,size={megabytes}m"
        run(["mount", "--options-mode", "ignore", "-o", size, self.disk(disk)])
