"""With this directory on PYTHONPATH, Python's sockets reject and log every address other than loopback."""

import os
import sys


def reject_non_loopback_address(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        with open(os.environ["BLOCKED_ADDRESSES_FILE"], "a") as log:  # noqa: PTH123 (pathlib would increase the startup time)
            log.write(f"{event} {host!r}\n")
        raise OSError(f"{host!r} is not loopback")


sys.addaudithook(reject_non_loopback_address)
