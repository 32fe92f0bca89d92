"""Version 1 of the MultiWii Serial Protocol, over a serial port or TCP."""

import contextlib
import functools
import operator
import os
import select
import socket
import urllib.parse
from collections.abc import Iterator
from typing import Any

from flybots._support.checks import import_extra

STATUS, RAW_IMU, MOTOR, BOX_IDS, MOTOR_TELEMETRY = 101, 102, 104, 119, 139
SET_RAW_RC, MULTIPLE = 200, 230
REQUEST, REPLY = b"$M<", b"$M>"


def encode(code: int, payload: bytes = b"", header: bytes = REQUEST) -> bytes:
    body = bytes([len(payload), code]) + payload
    return header + body + bytes([_checksum(body)])


def _checksum(body: bytes | bytearray) -> int:
    return functools.reduce(operator.xor, body)


class Decoder:
    """Finds the frames in a stream of bytes, and skips whatever is damaged."""

    def __init__(self, header: bytes = REPLY) -> None:
        self._header, self._buffer = header, bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The code and payload of each frame that `data` completes."""
        buffer, frames = self._buffer, list[tuple[int, bytes]]()
        buffer += data
        while (start := buffer.find(self._header)) >= 0:
            del buffer[:start]
            if len(buffer) < 4 or len(buffer) < (end := 6 + buffer[3]):
                return frames
            if _checksum(buffer[3:end]) == 0:
                frames.append((buffer[4], bytes(buffer[5 : end - 1])))
                del buffer[:end]
            else:
                del buffer[:1]
        del buffer[:-2]  # these may begin a header
        return frames


def split(payload: bytes) -> Iterator[bytes]:
    """The replies in the payload of a `MULTIPLE`."""
    while payload:
        yield payload[1 : 1 + payload[0]]
        payload = payload[1 + payload[0] :]


class Port:
    """`msp://DEVICE`, `msp://DEVICE?baud=N` or `msp+tcp://HOST:PORT`.

    A broken port is silent and takes any write, so that every lost link looks the same.
    """

    def __init__(self, url: str) -> None:
        self._stream = _connect(url) if url.startswith("msp+tcp:") else _open_serial(url)
        os.set_blocking(self._stream.fileno(), False)

    def read(self, timeout: float = 0.0) -> bytes:
        with contextlib.suppress(OSError):
            if select.select([self._stream], [], [], timeout)[0]:
                return os.read(self._stream.fileno(), 1 << 16)
        return b""

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(self._stream.fileno(), data)

    def close(self) -> None:
        self._stream.close()


def _connect(url: str) -> Any:
    parts = urllib.parse.urlsplit(url)
    if not parts.port:
        raise ValueError(f"{url} has no port; write it as msp+tcp://127.0.0.1:5761")
    try:
        stream = socket.create_connection((parts.hostname or "127.0.0.1", parts.port), timeout=5)
    except OSError as error:
        raise ConnectionError(f"cannot connect to {url}: {error.strerror or error}") from error
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return stream


def _open_serial(url: str) -> Any:
    device, _, baud = url.removeprefix("msp://").partition("?baud=")
    if not device or not (baud or "0").isdecimal():
        raise ValueError(f"write {url} as msp:///dev/ttyUSB0, or msp:///dev/ttyUSB0?baud=230400")
    serial = import_extra("serial", "fly", "a serial link")
    return serial.Serial(device, int(baud or 115_200), exclusive=True)
