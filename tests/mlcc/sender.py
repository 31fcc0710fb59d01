"""An ordinary program on loopback: prints both ends' congestion controls, and then sends.

Its arguments are the bytes of a burst and the seconds of a pause, in which it sends heartbeats.
"""

import socket
import sys
import threading
import time


def algorithm_of(end):
    return end.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0").decode()


def connect():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname())
        return client, listener.accept()[0]


def drain(end):
    while end.recv(1 << 20):
        pass


def main():
    pairs = [connect() for _ in range(3)]
    print(*map(algorithm_of, pairs[0]), flush=True)
    if len(sys.argv) == 1:
        return
    for _, server in pairs:
        threading.Thread(target=drain, args=[server], daemon=True).start()
    (first, _), (second, _), (control, _) = pairs
    half, pause, end = bytes(int(sys.argv[1]) // 2), float(sys.argv[2]), time.monotonic() + 60
    while time.monotonic() < end:
        first.sendall(half)
        second.sendall(half)
        for _ in range(2 if pause else 0):
            time.sleep(pause / 2)
            control.sendall(b"alive")


if __name__ == "__main__":
    main()
