"""A proxy on loopback in front of a test's own object store, which spoils one chosen write."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Spoiling(Enum):
    REFUSED = auto()
    DONE_BUT_TIMED_OUT = auto()
    DONE_BUT_CUT_OFF = auto()


@dataclass
class Proxy:
    url: str = ""
    struck: str | None = None
    """The path of the write that was spoiled."""
    _spoiling: Spoiling | None = None
    _countdown: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def planned(self, spoiling: Spoiling, at: int) -> Iterator[None]:
        self._spoiling, self._countdown, self.struck = spoiling, at, None
        try:
            yield
        finally:
            self._spoiling = None

    def befalls(self, path: str) -> Spoiling | None:
        with self._lock:
            self._countdown -= 1
            if self._countdown != 0 or not self._spoiling:
                return None
            self.struck = path
            return self._spoiling


@contextmanager
def in_front_of(endpoint: str) -> Iterator[Proxy]:
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            spoiling = proxy.befalls(self.path) if self.command == "PUT" else None
            if spoiling is Spoiling.REFUSED:
                return self.send_error(403)
            with closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as store:
                store.request(self.command, self.path, body, dict(self.headers))
                reply = store.getresponse()
                content = reply.read()
            if spoiling is Spoiling.DONE_BUT_TIMED_OUT:
                self.send_error(504)
            elif spoiling is None:
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def handle(self) -> None:
            # A killed server leaves in the middle of a request.
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
