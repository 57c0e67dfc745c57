"""A web server on loopback that serves no ranges, and misbehaves as a test tells it to."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    has_length: bool = True
    is_cut_short: bool = False
    delay: float = 0


@dataclass
class Request:
    target: str
    headers: dict[str, str]
    """Their names are in lower case."""


@dataclass
class Website:
    url: str = ""
    requests: list[Request] = field(default_factory=list)
    replies: dict[str, list[Reply]] = field(default_factory=dict)

    def serve(self, path: str, *replies: Reply) -> str:
        """Gives the replies in turn, and the last for good. The path `*` stands for all others."""
        self.replies[path] = list(replies)
        return self.url + path

    def reply_to(self, request: Request) -> Reply:
        self.requests.append(request)
        path = unquote(urlsplit(request.target).path)
        waiting = self.replies.get(path) or self.replies.get("*") or [Reply(b"<html>No</html>", 404)]
        reply = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        is_known = "ETag" in reply.headers and request.headers.get("if-none-match") == reply.headers["ETag"]
        return Reply(status=304) if is_known else reply


def as_proxy(site: Website) -> dict[str, str]:
    """The variables that send the site every request that is not for loopback."""
    return {"HTTP_PROXY": site.url, "HTTPS_PROXY": site.url, "NO_PROXY": "127.0.0.1"}


def redirect(target: str) -> Reply:
    return Reply(status=302, headers={"Location": target})


@contextmanager
def running() -> Iterator[Website]:
    site = Website()

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.rfile.read(int(headers.get("content-length", 0)))
            reply = site.reply_to(Request(self.path, headers))
            time.sleep(reply.delay)
            length = {"Content-Length": str(len(reply.body))} if reply.has_length else {}
            with suppress(ConnectionError):
                self.send_response(reply.status)
                for name, value in (reply.headers | length).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(reply.body[: len(reply.body) // 2] if reply.is_cut_short else reply.body)

        do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = answer

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()
