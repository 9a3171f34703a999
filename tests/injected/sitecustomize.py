"""An audit hook for test subprocesses. It allows only loopback, and logs each unpickled Dataset."""

import os
import socket
import sys
from pathlib import Path


def _append_to_log(name, line):
    with Path(os.environ["IPC_DIRECTORY"], name).open("a") as file:
        print(line, file=file)


def _handle_audit_event(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        connection, address = arguments
        if connection.family != socket.AF_UNIX and address[0] not in ("127.0.0.1", "::1"):
            _append_to_log("blocked_addresses", f"{event} {address}")
            raise RuntimeError(f"tests may use only loopback addresses, got {address}")
    elif event == "pickle.find_class" and arguments[1] == "Dataset":
        _append_to_log("dataset_receivers", os.getpid())


sys.addaudithook(_handle_audit_event)
