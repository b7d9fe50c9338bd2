"""Downloading official files, and verifying their checksums."""

import gzip
import hashlib
import logging
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import requests
import tenacity
from tqdm import tqdm

from ..config.trees import ensure_list
from ..errors import InputError, check_boolean, check_number
from ..storage.files import rename_with_suffix, write_atomically

logger = logging.getLogger(__name__)

BACKOFF = tenacity.wait_exponential(max=30)


class RemoteFile(NamedTuple):
    path: str  # relative to the data directory, as in torchvision
    md5: str
    archive: "RemoteFile | None" = None  # the download that contains the file


class ChecksumError(requests.RequestException):
    """A complete download has an unexpected checksum."""


@dataclass
class Downloader:
    mirrors: Sequence[str]
    verify: bool = True
    timeout: float = 30  # seconds without a byte, after which an attempt fails
    retries: int = 4  # further passes over the mirrors

    def __post_init__(self) -> None:
        self.mirrors = ensure_list(self.mirrors or [])
        for mirror in self.mirrors:
            if not str(mirror).startswith(("http://", "https://")):
                raise InputError(f"dataset.mirrors must list HTTP or HTTPS URLs, got {mirror!r}")
        check_boolean("dataset.verify", self.verify)
        check_number("dataset.timeout", self.timeout, 0.001)
        check_number("dataset.retries", self.retries, 0, integer=True)

    def ensure_file(self, root: Path, file: RemoteFile, *, always_verify: bool = False) -> bool:
        """Download or repair `file` if necessary. Return whether its checksum matches."""
        path = root / file.path
        if path.exists() and _compute_md5(path) == file.md5:
            return True
        if path.exists() and not (self.verify or always_verify):
            return False
        partial_path = path.with_name(f"{path.name}.partial")
        try:
            if file.archive:
                self.ensure_file(root, file.archive, always_verify=True)
                write_atomically(partial_path, _extract_member(root / file.archive.path, file.path))
            else:
                self._download_file(path, partial_path, file.md5)
        except InputError as error:
            if not path.exists():
                raise
            advice = "" if always_verify else " To use it as it is, add dataset.verify=false."
            raise InputError(
                f"{path} does not match its official checksum.{advice} To repair it: {error}"
            ) from error
        if path.exists():
            damaged_path = rename_with_suffix(path, "damaged")
            logger.info("%s did not match its checksum; it is now %s", path, damaged_path.name)
        partial_path.replace(path)
        return True

    def _download_file(self, path: Path, partial_path: Path, md5: str) -> None:
        """Try each mirror in turn, and retry those whose errors are transient."""
        urls = [f"{mirror.rstrip('/')}/{path.name}" for mirror in self.mirrors]
        errors: dict[str, requests.RequestException] = {}

        def list_remaining_urls() -> list[str]:
            return [url for url in urls if url not in errors or _is_transient(errors[url])]

        def try_mirrors() -> bool:
            for url in list_remaining_urls():
                logger.info("downloading %s", url)
                try:
                    _resume_download(url, partial_path, md5, self.timeout)
                    return True
                except requests.RequestException as error:
                    logger.warning("the download failed: %s", error)
                    errors[url] = error
            return False

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda done: not done and bool(list_remaining_urls())),
            stop=tenacity.stop_after_attempt(1 + self.retries),
            wait=BACKOFF,
            retry_error_callback=lambda state: False,
        )
        if not retrying(try_mirrors):
            raise InputError(
                f"cannot download {path.name}. Get it manually (MD5 {md5}) and put it at {path}"
                + "".join(f"\n  {url}: {error}" for url, error in errors.items())
            )


def _resume_download(url: str, partial_path: Path, md5: str, timeout: float) -> None:
    """Complete `partial_path`. It is kept if the connection fails, and deleted if it is corrupt."""
    partial_path.parent.mkdir(parents=True, exist_ok=True)
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
        if not offset or response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            response.raise_for_status()
            mode = "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
            total = int(response.headers.get("Content-Length", 0))
            with (
                partial_path.open(mode) as file,
                tqdm.wrapattr(file, "write", total, disable=None, leave=False) as output,
            ):
                for chunk in response.iter_content(2**16):
                    output.write(chunk)
    if (actual_md5 := _compute_md5(partial_path)) != md5:
        partial_path.unlink()
        raise ChecksumError(f"its MD5 is {actual_md5}")


def _is_transient(error: requests.RequestException) -> bool:
    """False if the server answered with a permanent client error, such as 404."""
    if error.response is None:
        return True
    status = error.response.status_code
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _extract_member(archive: Path, member: str) -> bytes:
    if not archive.name.endswith(".tar.gz"):
        return gzip.decompress(archive.read_bytes())
    with tarfile.open(archive) as tar:
        file = tar.extractfile(member)
        assert file is not None, "the archive has passed its checksum"
        return file.read()
