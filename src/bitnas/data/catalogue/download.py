"""A download that shows progress, is checked, and is either whole or absent."""

import glob
import hashlib
import zipfile
import zlib
from pathlib import Path

import httpx
from rich import progress
from rich.console import Console

from bitnas.errors import BitnasError
from bitnas.storage import drafting, remove_drafts

_SILENCE_SECONDS = 60


class SourceError(BitnasError):
    """The source did not give the archive."""


def download(url: str, target: Path, sha256: str | None) -> None:
    """Fetch the zip at `url`. `target` appears only once it has passed every check."""
    remove_drafts(target.parent, glob.escape(target.name))
    try:
        with drafting(target) as draft:
            _transfer(url, draft)
            if sha256:
                check_sha256(draft, sha256, title=url)
            else:
                with zipfile.ZipFile(draft) as archive:
                    if damaged := archive.testzip():
                        raise zipfile.BadZipFile(f"{damaged} is damaged")
    except httpx.HTTPStatusError as error:
        status = f"{error.response.status_code} {error.response.reason_phrase}"
        raise SourceError(f"{url} answered {status}.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SourceError(f"{url} could not be downloaded: {error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SourceError(f"{url} did not give a sound zip archive: {error}.") from None


def check_sha256(file: Path, expected: str, *, title: str) -> None:
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    if found != expected.lower():
        raise SourceError(f"{title} has the sha256 {found}, not {expected}.")


def _transfer(url: str, file: Path) -> None:
    bar = progress.Progress(
        "Downloading",
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
    )
    with httpx.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS) as response:
        response.raise_for_status()
        task = bar.add_task("", total=int(response.headers.get("Content-Length", 0)) or None)
        with bar, file.open("wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                bar.update(task, completed=response.num_bytes_downloaded)
