"""Requests to the Hugging Face Hub, within its rate limit.

`hf_hub_download` sends a HEAD before each GET, and does both again for each copy of a file. The Hub counts requests,
and its listing already gives what the HEAD would, so files are fetched here with one GET each.
"""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from huggingface_hub import HfApi, RepoFile, constants, get_session, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, parse_ratelimit_headers
from tqdm import tqdm

T = TypeVar("T")

WORKERS = 8
RETRY_SECONDS = (1, 2, 4)
_MAX_REFUSALS = 20  # of one request, by the rate limit


@dataclass(frozen=True)
class HubFile:
    path: str
    size: int
    blob: str  # equal for equal content

    @classmethod
    def of(cls, file: RepoFile) -> "HubFile":
        return cls(file.path, file.size, file.blob_id)


class HubClient:
    """One data set's requests. Its threads all wait when one of them meets the limit."""

    def __init__(self, repo: str) -> None:
        self.repo = repo
        self._resume_at = 0.0
        self._announced_until = 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def commit(self, revision: str) -> str:
        return self._patiently(lambda: str(HfApi().repo_info(self.repo, repo_type="dataset", revision=revision).sha))

    def listing(self, commit: str) -> list[HubFile]:
        # The library itself retries each page, and heeds the limit.
        entries = HfApi().list_repo_tree(self.repo, repo_type="dataset", revision=commit, recursive=True)
        return [HubFile.of(entry) for entry in entries if isinstance(entry, RepoFile)]

    def get(self, commit: str, file: HubFile, partial: Path) -> None:
        """Complete `partial`, which may hold the file's start from an earlier try."""
        url = hf_hub_url(self.repo, file.path, repo_type="dataset", revision=commit)
        self._patiently(lambda: self._stream(url, file, partial))

    def stop(self) -> None:
        """Ends the other threads' waits and transfers."""
        self._stopped.set()

    def _stream(self, url: str, file: HubFile, partial: Path) -> None:
        headers = build_hf_headers(library_name="vcog-train") | {"Accept-Encoding": "identity"}
        if partial.exists() and 0 < (start := partial.stat().st_size) < file.size:
            headers["Range"] = f"bytes={start}-"
        with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
            hf_raise_for_status(response)
            for hop in (*response.history, response):  # the Hub sends larger files on to a server that has no limit
                limit = parse_ratelimit_headers(hop.headers)
                if limit and limit.remaining < WORKERS:  # the other threads' requests are under way
                    self._hold(limit.reset_in_seconds + 1)
            with partial.open("ab" if response.status_code == 206 else "wb") as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    self._sleep(0)
        if partial.stat().st_size != file.size:
            raise ConnectionError(f"{file.path} came with {partial.stat().st_size:,} bytes, not {file.size:,}")

    def _patiently(self, request: Callable[[], T]) -> T:
        refusals, delays = 0, list(RETRY_SECONDS)
        while True:
            self._await_turn()
            try:
                return request()
            except Exception as error:  # the client raises its own errors and those of its HTTP library
                if isinstance(error, HfHubHTTPError) and error.response.status_code == 429 and refusals < _MAX_REFUSALS:
                    self._hold(_asked_wait(error.response.headers) or min(2**refusals, 60))
                    refusals += 1
                elif delays and may_pass(error):
                    self._sleep(delays.pop(0))
                else:
                    raise

    def _hold(self, seconds: float) -> None:
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def _await_turn(self) -> None:
        while (seconds := self._resume_at - time.monotonic()) > 0:
            with self._lock:
                if time.monotonic() > self._announced_until:
                    self._announced_until = self._resume_at + 1
                    # Beside the progress bar and not in the log, which is silent on all ranks but the first.
                    tqdm.write(
                        f"Waiting {seconds:.0f} s for the Hugging Face Hub's rate limit. `hf auth login` raises it.",
                        file=sys.stderr,
                    )
            self._sleep(seconds)

    def _sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise CancelledError


def may_pass(error: Exception) -> bool:
    """Whether the fault lies with the connection or the server, so that another try may succeed."""
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code == 408 or error.response.status_code >= 500
    return not (isinstance(error, OfflineModeIsEnabled | CancelledError) or is_disk_error(error))


def is_disk_error(error: Exception) -> bool:
    """The HTTP library wraps the errors of its sockets, so only the file system's have a number."""
    return isinstance(error, OSError) and error.errno is not None


def _asked_wait(headers: Mapping[str, str]) -> int | None:
    """In seconds. The headers give whole ones, perhaps rounded down."""
    limit, retry_after = parse_ratelimit_headers(headers), headers.get("Retry-After", "").strip()
    waits = [limit.reset_in_seconds] if limit and limit.remaining == 0 else []
    if retry_after.isdecimal():
        waits.append(int(retry_after))
    return max(waits) + 1 if waits else None
