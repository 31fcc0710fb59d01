"""Messages between the host and its processes: tuples of plain data, each after its length."""

import asyncio
import pickle
import socket
import threading
from typing import Any

Message = tuple[Any, ...]
HEADER = 8


def frame(message: Message) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(HEADER, "little") + body


async def read(stream: asyncio.StreamReader) -> Message:
    size = int.from_bytes(await stream.readexactly(HEADER), "little")
    message: Message = pickle.loads(await stream.readexactly(size))
    return message


class Channel:
    """A blocking end. Any thread may send, and one may receive."""

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)  # whatever default the user's code has set
        self.socket = end
        self._sending = threading.Lock()

    def send(self, *message: Any) -> None:
        data = frame(message)
        with self._sending:
            self.socket.sendall(data)

    def receive(self) -> Message:
        size = int.from_bytes(self._exactly(HEADER), "little")
        message: Message = pickle.loads(self._exactly(size))
        return message

    def _exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            if not piece:
                raise EOFError
            data += piece
        return data
