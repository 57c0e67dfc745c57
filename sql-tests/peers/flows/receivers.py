"""A webhook and a mail server on loopback, which keep what they are sent."""

import base64
import email
import email.policy
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer
from typing import Any


@dataclass
class Post:
    target: str
    content_type: str
    body: dict[str, Any]


@dataclass
class Webhook:
    url: str = ""
    status: int = 200
    posts: list[Post] = field(default_factory=list)


@dataclass
class Letter:
    sender: str
    recipients: list[str]
    login: tuple[str, str] | None
    message: EmailMessage


@dataclass
class Mailbox:
    url: str = ""
    letters: list[Letter] = field(default_factory=list)


@contextmanager
def webhook() -> Iterator[Webhook]:
    hook = Webhook()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hook.posts.append(Post(self.path, self.headers.get_content_type(), body))
            self.send_response(hook.status)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with _listening(Handler) as port:
        hook.url = f"http://127.0.0.1:{port}"
        yield hook


@contextmanager
def mailbox() -> Iterator[Mailbox]:
    box = Mailbox()

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            addresses: list[str] = []
            login = None
            self.say("220 localhost ESMTP")
            for line in self.rfile:
                verb, _, rest = line.decode().strip().partition(" ")
                match verb.upper():
                    case "EHLO":
                        self.say("250-localhost\r\n250-8BITMIME\r\n250 AUTH PLAIN")
                    case "AUTH":
                        _, user, password = base64.b64decode(rest.split()[1]).decode().split("\0")
                        login = (user, password)
                        self.say("235 accepted")
                    case "MAIL" | "RCPT":
                        addresses.append(rest[rest.index("<") + 1 : rest.index(">")])
                        self.say("250 ok")
                    case "DATA":
                        self.say("354 go on")
                        box.letters.append(Letter(addresses[0], addresses[1:], login, self.read_message()))
                        addresses = []
                        self.say("250 queued")
                    case "QUIT":
                        self.say("221 bye")
                        return
                    case _:
                        self.say("250 ok" if verb.upper() in {"NOOP", "RSET"} else "502 unknown command")

        def read_message(self) -> EmailMessage:
            lines = []
            while (line := self.rfile.readline()) not in {b".\r\n", b""}:
                lines.append(line.removeprefix(b"."))
            return email.message_from_bytes(b"".join(lines), policy=email.policy.default)

        def say(self, reply: str) -> None:
            self.wfile.write(f"{reply}\r\n".encode())

    with _listening(Handler) as port:
        box.url = f"smtp://127.0.0.1:{port}"
        yield box


@contextmanager
def _listening(handler: type[BaseRequestHandler]) -> Iterator[int]:
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
