"""The child process of remap-fuzz: runs each request as Python source, all in one namespace.

Requests are source, so a reproducer is the text that ran here. A response is any number of data frames and then one
final frame, with the JSON of the variable `reply` or the exception. `child.rs` is the other end of the protocol.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import json
import os
import signal
import socket
import struct
import sys
import traceback
import types
import warnings
from typing import Any, BinaryIO

PR_SET_PDEATHSIG = 1
CATALOG_MODELS = "lance_namespace_urllib3_client.models"
REQUEST_FILE_NAME = "<request>"
MAX_CACHED_SOURCE_BYTES = 4096
BYTES_KEY = "$bytes"
MAX_CHILDREN_PER_CORE = 16

# The lengths of the source and of the payload.
REQUEST_HEADER = struct.Struct("<QQ")
# Whether the body is an exception, the index of the result that it belongs to, and its length.
FRAME_HEADER = struct.Struct("<?IQ")
FINAL_INDEX = 2**32 - 1


class StubModule(types.ModuleType):
    """A module in which every name is an empty class."""

    def __getattr__(self, name: str) -> type:
        """Create the class. Special names stay undefined, because the import system tests for them."""
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


class Channel:
    """Writes response frames. Requests reach it as `channel`."""

    def __init__(self, output: BinaryIO) -> None:
        """Write to `output`, which the caller flushes."""
        self.output = output

    def send_bytes(self, body: bytes | memoryview, index: int = 0, *, is_error: bool = False) -> None:
        """Send `body` as a part of the result number `index`."""
        self.output.write(FRAME_HEADER.pack(is_error, index, len(body)))
        self.output.write(body)

    def send_table(self, table: Any, index: int = 0) -> None:  # noqa: ANN401 - PyArrow has no type annotations.
        """Send a table or a record batch as an Arrow IPC stream."""
        pa = sys.modules["pyarrow"]
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        self.send_bytes(memoryview(sink.getvalue()), index)

    def send_error(self, error: BaseException, index: int) -> None:
        """Send `error` as the failure of the result number `index`."""
        fields = {"class": type(error).__name__, "message": str(error), "is_missing_call": is_missing_call(error)}
        self.send_bytes(json.dumps(fields).encode(), index, is_error=True)


def is_missing_call(error: BaseException) -> bool:
    """Return whether a request named an attribute or a keyword that this pylance does not have."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_code.co_filename != REQUEST_FILE_NAME:
        return False
    if isinstance(error, AttributeError):
        # A call that returned None is a wrong result.
        return "NoneType" not in str(error)
    return isinstance(error, TypeError) and "unexpected keyword argument" in str(error)


def claim_core(first_index: int) -> int:
    """Return a core with the fewest children of any command, preferring the core `first_index`."""
    cores = sorted(os.sched_getaffinity(0))
    cores = [cores[(first_index + offset) % len(cores)] for offset in range(len(cores))]
    # An abstract socket name is a lock that needs no file and ends with the process. Nothing listens on it.
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as lock:
        for slot, core in itertools.product(range(MAX_CHILDREN_PER_CORE), cores):
            with contextlib.suppress(OSError):
                lock.bind(f"\0remap-fuzz-core-{core}-{slot}")
                lock.detach()
                return core
    return cores[0]


def configure_process(parent_id: int, core_index: int | None) -> None:
    """Exit with the parent, even during a call that hangs, and run on one core if there is a `core_index`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if core_index is not None:
            # The fuzzer's calls are short, and waking a thread on another core doubles their cost.
            os.sched_setaffinity(0, {claim_core(core_index)})
            # Without wakeup preemption there are 40% fewer context switches.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    if os.getppid() != parent_id:
        sys.exit(1)
    # The parent handles Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def compile_source(source: bytes) -> types.CodeType:
    """Compile a request."""
    return compile(source, REQUEST_FILE_NAME, "exec", dont_inherit=True)


compile_cached = functools.lru_cache(maxsize=1024)(compile_source)


def encode_bytes(value: bytes) -> dict[str, list[int]]:
    """Encode bytes for JSON, which has no such type. Any other `value` raises a TypeError."""
    return {BYTES_KEY: list(memoryview(value))}


def run_request(source: bytes, namespace: dict[str, Any], channel: Channel) -> None:
    """Run `source`, and send the final frame."""
    try:
        code = compile_cached(source) if len(source) <= MAX_CACHED_SOURCE_BYTES else compile_source(source)
        exec(code, namespace)  # noqa: S102 - running the parent's requests is the purpose of this program.
        channel.send_bytes(json.dumps(namespace.pop("reply", None), default=encode_bytes).encode(), FINAL_INDEX)
    except BaseException as error:  # noqa: BLE001 - a Rust panic is not an Exception.
        channel.send_error(error, FINAL_INDEX)


def main() -> None:
    """Serve requests until standard input ends. Usage: driver.py PARENT_ID [CORE_INDEX]."""
    configure_process(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
    # Output from Lance must not corrupt the frames.
    channel = Channel(os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=1 << 16))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.simplefilter("ignore")
    # Before 13.0.0, 80% of `import lance` is spent on a client for remote catalogs, which no request uses.
    sys.modules.setdefault(CATALOG_MODELS, StubModule(CATALOG_MODELS))
    namespace: dict[str, Any] = {"channel": channel}
    while header := sys.stdin.buffer.read(REQUEST_HEADER.size):
        source_length, payload_length = REQUEST_HEADER.unpack(header)
        source = sys.stdin.buffer.read(source_length)
        namespace["payload"] = sys.stdin.buffer.read(payload_length)
        run_request(source, namespace, channel)
        channel.output.flush()


if __name__ == "__main__":
    main()
