"""Receivers on loopback, for the tests of triggers."""

import contextlib
import json
import socket
import threading

PATIENCE = 120


@contextlib.contextmanager
def server(handle):
    """Calls `handle` with each connection in turn. Gives the port; when it is left, all have been handled."""
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        listener.settimeout(0.05)
        leaving = threading.Event()

        def serve():
            while True:
                last = leaving.is_set()
                try:
                    connection, _ = listener.accept()
                except TimeoutError:
                    if last:
                        return
                    continue
                with connection:
                    connection.settimeout(PATIENCE)
                    handle(connection)

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            leaving.set()
            thread.join()


@contextlib.contextmanager
def dead_port():
    """A port that is ours, on which nobody listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def read_all(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
