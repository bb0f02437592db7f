"""This machine's copy of a data set on the Hub: one commit's listing, and those files that some job has needed."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout
from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
from huggingface_hub.errors import CachedRepoTreeNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import validate_repo_id
from tqdm import tqdm

from vcog_train.data_prep.hub.client import WORKERS, HubClient, HubFile, is_disk_error, may_pass
from vcog_train.errors import UserError, first_line
from vcog_train.files import cache_folder, digest_of, read_json, read_text, write_json, write_text

log = logging.getLogger(__name__)

_COMMIT = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Snapshot:
    repo: str
    commit: str
    files: list[HubFile]
    home: Path  # for all commits of the data set

    @classmethod
    def open(cls, name: str) -> "Snapshot":
        """`OWNER/NAME[@REVISION]`. Makes no request for a commit that has been listed before."""
        repo, _, revision = name.partition("@")
        with _explained(repo):
            validate_repo_id(repo)
            home = cache_folder(f"hub/{repo.replace('/', '--')}")
            commit = revision if _COMMIT.fullmatch(revision) else _commit_of(repo, revision or "main", home)
            return cls(repo, commit, _listing(repo, commit, home), home)

    @property
    def folder(self) -> Path:
        """Named as a clone would be, since a folder's name can be all that says which benchmark this is."""
        return self.home / self.commit / "files" / self.repo.rpartition("/")[2]

    def fetch(self, wanted: Sequence[HubFile]) -> None:
        """Afterwards all of `wanted` is in `folder`, where a file is either whole or absent."""
        if all(map(self._has, wanted)):
            return
        with _explained(self.repo), _locked(self.home):
            missing = defaultdict(list)
            for file in wanted:
                if not self._has(file):
                    missing[file.blob, file.size].append(file)
            here = {(file.blob, file.size): self.folder / file.path for file in self.files if self._has(file)}
            client = HubClient(self.repo)
            title = f"Downloading {self.repo}"
            with (
                tqdm(total=len(missing), desc=title, unit="file", disable=not missing) as bar,
                ThreadPoolExecutor(WORKERS) as pool,
            ):
                try:
                    jobs = [pool.submit(self._fill, client, equal, here.get(key)) for key, equal in missing.items()]
                    for job in as_completed(jobs):
                        job.result()
                        bar.update()
                finally:
                    client.stop()
                    pool.shutdown(cancel_futures=True)

    def _has(self, file: HubFile) -> bool:
        return _is_intact(self.folder / file.path, file)

    def _fill(self, client: HubClient, equal: list[HubFile], copy: Path | None) -> None:
        """Files of equal content take one request, or none if `copy` or the Hub client's own cache has it."""
        partial = self.home / self.commit / "partial" / digest_of([equal[0].blob, equal[0].size])
        partial.parent.mkdir(parents=True, exist_ok=True)
        for file in equal:
            if copy := copy or self._in_client_cache(file):
                shutil.copyfile(copy, partial)
            else:
                client.get(self.commit, file, partial)
            copy = self.folder / file.path
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(copy)

    def _in_client_cache(self, file: HubFile) -> Path | None:
        """What `hf download` has fetched."""
        found = try_to_load_from_cache(self.repo, file.path, revision=self.commit, repo_type="dataset")
        return Path(found) if isinstance(found, str) and _is_intact(Path(found), file) else None


def _is_intact(path: Path, file: HubFile) -> bool:
    return path.is_file() and path.stat().st_size == file.size


def _commit_of(repo: str, revision: str, home: Path) -> str:
    """Where a branch or tag points, or where it last did if the Hub is out of reach."""
    known = home / f"revision-{digest_of(revision)}"
    try:
        commit = HubClient(repo).commit(revision)
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        if not (isinstance(error, OfflineModeIsEnabled) or may_pass(error)):
            raise
        last = read_text(known) if known.is_file() else _commit_in_client_cache(repo, revision)
        if last is None:
            raise
        log.warning("The Hugging Face Hub is out of reach, so %s is read as it was at commit %s.", repo, last)
        return last
    if not _COMMIT.fullmatch(commit):
        raise ValueError(f"the server gave '{commit}' as its commit")
    write_text(known, commit)
    return commit


def _commit_in_client_cache(repo: str, revision: str) -> str | None:
    for file in _listing_in_client_cache(repo, revision):
        found = try_to_load_from_cache(repo, file.path, revision=revision, repo_type="dataset")
        if isinstance(found, str):  # snapshots/COMMIT/PATH
            return Path(found).parents[file.path.count("/")].name
    return None


def _listing_in_client_cache(repo: str, revision: str) -> list[HubFile]:
    try:
        return [HubFile.of(file) for file in get_cached_repo_tree(repo, repo_type="dataset", revision=revision)]
    except CachedRepoTreeNotFoundError:
        return []


def _listing(repo: str, commit: str, home: Path) -> list[HubFile]:
    path = home / commit / "listing.json"
    if not path.is_file():
        with _locked(home):
            if not path.is_file():
                files = _inside(repo, _listing_in_client_cache(repo, commit) or HubClient(repo).listing(commit))
                path.parent.mkdir(exist_ok=True)
                write_json(path, [asdict(file) for file in files])
    return [HubFile(**entry) for entry in read_json(path)]


def _inside(repo: str, files: list[HubFile]) -> list[HubFile]:
    for file in files:
        path = PureWindowsPath(file.path)  # knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts or not path.parts:
            raise UserError(f"the data set {repo} lists a path that leads out of its folder: {file.path}")
    return files


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    """One process of a machine downloads, and the others wait. The system drops the lock if that process dies."""
    lock = FileLock(home / "download.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another process, which is downloading to %s.", home)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        if isinstance(error, UserError) or is_disk_error(error):
            raise
        raise UserError(
            f"cannot download the data set {repo} from the Hugging Face Hub ({first_line(error)}). "
            "Check its name, your connection and `hf auth login`, or give a local folder as data.source. "
            "Whatever has arrived is kept for the next try"
        ) from None
