"""Serve moto on a free loopback port, one request at a time.

Moto is not thread-safe, so its transactions are atomic only behind a lock.
The server prints its URL, and ends when the process given by id does.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

moto = DomainDispatcherApplication(create_backend_app)
lock = threading.Lock()


def locked(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    with lock:
        return list(moto(environ, start_response))


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def main(parent: int) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, locked, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.port}", flush=True)
    while is_running(parent):
        time.sleep(1)


if __name__ == "__main__":
    main(int(sys.argv[1]))
