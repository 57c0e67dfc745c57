"""Real Azure Blob and S3 servers on loopback: Azurite and MinIO, with their calls home switched off."""

import base64
import hmac
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pyarrow import fs

from installed import AZURITE, MINIO
from lakebench.server import PATIENCE_SECONDS

ACCOUNT = "acme"


@dataclass(frozen=True)
class Store:
    scheme: str
    options: dict[str, str]
    """As a connection takes them."""
    variables: dict[str, str]
    """The same, as the provider's usual environment variables."""
    secret: str
    files: Any

    def bucket(self) -> "Bucket":
        name = f"b{secrets.token_hex(4)}"
        self.files.create_dir(name)
        return Bucket(self, name)


@dataclass(frozen=True)
class Bucket:
    store: Store
    name: str

    @property
    def url(self) -> str:
        return f"{self.store.scheme}://{self.name}"

    @property
    def delta_options(self) -> dict[str, str]:
        return {**self.store.variables, "allow_http": "true"}

    def connection(self, prefix: str = "", name: str = "", **changes: str) -> str:
        options = ", ".join(f"{key} = '{value}'" for key, value in (self.store.options | changes).items())
        return f"CREATE OR REPLACE CONNECTION {name or self.name} FOR '{self.url}/{prefix}' WITH ({options})"

    def put(self, key: str, content: bytes) -> None:
        with self.store.files.open_output_stream(f"{self.name}/{key}", compression=None) as file:
            file.write(content)

    def upload(self, folder: Path, prefix: str) -> None:
        for file in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

    def keys(self) -> list[str]:
        found = self.store.files.get_file_info(fs.FileSelector(self.name, recursive=True))
        return sorted(file.path.removeprefix(f"{self.name}/") for file in found if file.is_file)


def forget_real_clouds() -> None:
    """No test may find the caller's own credentials or endpoints, or ask the machine for its identity."""
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "AZURE_", "GOOGLE_", "LAKEWIRE_STORAGE", "LAKEWIRE_USE_MACHINE_IDENTITY")
        ):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@contextmanager
def azurite(home: Path) -> Iterator[Store]:
    port, key = _free_port(), base64.b64encode(secrets.token_bytes(32)).decode()
    host = f"127.0.0.1:{port}"
    address = ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command = [str(AZURITE), *address, "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    with _serving(command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}, home, port):
        options = {"account_name": ACCOUNT, "account_key": key, "endpoint": f"http://{host}/{ACCOUNT}"}
        variables = {f"AZURE_STORAGE_{name.upper()}": value for name, value in options.items()}
        files = fs.AzureFileSystem(
            ACCOUNT,
            account_key=key,
            blob_storage_authority=host,
            blob_storage_scheme="http",
            dfs_storage_authority=host,
            dfs_storage_scheme="http",
        )
        yield Store("az", options, variables, key, files)


@contextmanager
def minio(home: Path) -> Iterator[Store]:
    port, user, key = _free_port(), "lakewire", secrets.token_hex(16)
    endpoint, region = f"http://127.0.0.1:{port}", "us-east-1"
    command = [str(MINIO), "server", "--address", f"127.0.0.1:{port}", "--certs-dir", "certs", "data"]
    switched_off = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    with _serving(command, {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": key, **switched_off}, home, port):
        options = {
            "access_key_id": user,
            "secret_access_key": key,
            "region": region,
            "endpoint_url": endpoint,
        }
        variables = {f"AWS_{name.upper()}": value for name, value in options.items()}
        files = fs.S3FileSystem(
            access_key=user,
            secret_key=key,
            region=region,
            endpoint_override=endpoint,
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=10),
        )
        yield Store("s3", options, variables, key, files)


def account_sas(azure: Store, permissions: str) -> str:
    fields = {"sp": permissions, "ss": "b", "srt": "sco", "st": "", "se": "2999-01-01T00:00:00Z"}
    fields |= {"sip": "", "spr": "", "sv": "2019-12-12"}
    signed = "\n".join([ACCOUNT, *fields.values(), ""]).encode()
    fields["sig"] = base64.b64encode(hmac.digest(base64.b64decode(azure.secret), signed, "sha256")).decode()
    return urlencode({name: value for name, value in fields.items() if value})


@contextmanager
def _serving(command: Sequence[str], variables: dict[str, str], home: Path, port: int) -> Iterator[None]:
    log = home / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=os.environ | variables, cwd=home, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _is_listening(port):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
