"""Calls a server's HTTP port as a program does."""

import base64
import http.client
import json
import re
import ssl
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlparse

from lakebench.server import Server


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self) -> Any:
        return json.loads(self.text)

    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.text.splitlines()]


@dataclass(frozen=True)
class Client:
    port: int
    role: str | None = None
    password: str = ""
    tls: ssl.SSLContext | None = None

    @property
    def address(self) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def send(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Reply:
        usual = {"Content-Type": "application/json"}
        if self.role:
            usual["Authorization"] = (
                "Basic " + base64.b64encode(f"{self.role}:{self.password}".encode()).decode()
            )
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
            if self.tls
            else http.client.HTTPConnection("127.0.0.1", self.port)
        )
        with closing(connection):
            connection.request(
                method, path, None if body is None else json.dumps(body), usual | (headers or {})
            )
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def sql(self, text: str, **options: object) -> list[Any]:
        return self.send("POST", "/api/sql", {"sql": text, **options}).lines()


def admin_of(server: Server) -> Client:
    [port] = re.findall(r"http://127\.0\.0\.1:(\d+)/health", server.log.read_text())
    return Client(int(port), "admin", urlparse(server.url).password or "")
