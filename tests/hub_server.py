"""A Hugging Face Hub on loopback, for the real `huggingface_hub` client.

    with serve(monkeypatch, tmp_path) as hub:
        hub.add("datasets/me/puzzles", folder)

Inside the block the client knows only this server, and has its own cache and the token `WRITER`.
"""

import base64
import hashlib
import json
import math
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml
from huggingface_hub import constants

WRITER, READER = "hf_writer_secret", "hf_reader_secret"  # both of the user `me`
REPO = r"(?P<repo>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>models|datasets)/{REPO}"


@dataclass
class Repo:
    files: dict[str, bytes] = field(default_factory=dict)
    private: bool = False
    commits: int = 0
    pinned: str | None = None  # its commit, whatever the files

    @property
    def sha(self):
        if self.pinned:
            return self.pinned
        return hashlib.sha1(repr(sorted((name, _oid(data)) for name, data in self.files.items())).encode()).hexdigest()


def _oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Refused(Exception):
    def __init__(self, status, code=""):
        self.status, self.code = status, code


@dataclass
class RateLimit:
    """So many requests for files in each fixed window."""

    requests: int
    seconds: int
    header: str | None = "RateLimit"  # on every reply; or "Retry-After", on refusals only
    used: int = 0  # of the window that the first request opens
    ends: float = 0
    refused: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def admit(self, headers):
        with self.lock:
            now = time.monotonic()
            self.ends = self.ends or now + self.seconds
            if now >= self.ends:
                self.used, self.ends = 0, now + self.seconds
            self.used += 1
            wait = math.ceil(self.ends - now)
            if self.header == "RateLimit":
                headers["RateLimit"] = f'"resolvers";r={max(0, self.requests - self.used)};t={wait}'
            if self.used > self.requests:
                self.refused += 1
                if self.header == "Retry-After":
                    headers["Retry-After"] = wait
                raise Refused(429)


class Hub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos: dict[str, Repo] = {}  # by "models/OWNER/NAME" or "datasets/OWNER/NAME"
        self.large: dict[str, bytes] = {}
        self.requests: list[str] = []
        self.downloads: list[str] = []
        self.refuse_commits = False
        self.rate_limit: RateLimit | None = None
        self.page_size = 1000  # of a listing
        self.before_download = lambda name: None  # may raise Refused
        self.cut_once: set[str] = set()  # files whose next transfer breaks off halfway
        self.ranges: list[str] = []
        self.redirects = False  # as the Hub does, to a store that has no rate limit

    def add(self, name, folder=None, private=False):
        paths = [path for path in folder.rglob("*") if path.is_file()] if folder else []
        self.repos[name] = Repo({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}, private)
        return self.repos[name]


@contextmanager
def serve(monkeypatch, folder):
    hub = Hub()
    settings = {
        "ENDPOINT": hub.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(folder / "hub-cache"),
        "HF_TOKEN_PATH": str(folder / "no-token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", hub.url)
    monkeypatch.setenv("VCOG_CACHE", str(folder / "vcog-cache"))
    monkeypatch.setenv("HF_TOKEN", WRITER)
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield hub
    finally:
        hub.shutdown()
        hub.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(f"{self.command} {path}")
        self.status, self.sent, self.cut = 200, {}, False
        try:
            for pattern, answer in self.routes.items():
                if match := re.fullmatch(pattern, f"{self.command} {path}"):
                    reply = answer(self, **match.groupdict())
                    break
            else:
                raise Refused(404, "EntryNotFound")
        except Refused as refusal:
            self.status = refusal.status
            reply = {"error": refusal.code or "refused", "url": f"{self.server.url}/me/taken"}
            self.sent["X-Error-Code"] = refusal.code
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(self.status)
        for name, value in (self.sent | {"Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.cut:
            data = data[: len(data) // 2]
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def log_message(self, *words):
        pass

    def find(self, kind, repo, revision=None):
        found = self.server.repos.get(f"{kind or 'models'}/{repo}")
        if not found or (found.private and self.token not in (WRITER, READER)):
            raise Refused(404, "RepoNotFound")
        if revision not in (None, "main", found.sha):
            raise Refused(404, "RevisionNotFound")
        return found

    def may_write(self, repo, kind=None):
        if self.token != WRITER or not repo.startswith("me/"):
            raise Refused(403)
        return {}

    def whoami(self):
        if self.token not in (WRITER, READER):
            raise Refused(401)
        return {"name": "me", "type": "user"}

    def create(self):
        asked = json.loads(self.body)
        repo = f"{asked['organization']}/{asked['name']}"
        self.may_write(repo)
        if f"models/{repo}" in self.server.repos:
            raise Refused(409)
        self.server.add(f"models/{repo}", private=asked.get("visibility") == "private" or asked.get("private", False))
        return {"url": f"{self.server.url}/{repo}"}

    def info(self, kind, repo, revision):
        found = self.find(kind, repo, revision)
        siblings = [{"rfilename": name} for name in found.files]
        return {"id": repo, "sha": found.sha, "private": found.private, "siblings": siblings}

    def tree(self, kind, repo, revision):
        files = list(self.find(kind, repo, revision).files.items())
        address = urlsplit(self.path)
        start = int(parse_qs(address.query).get("cursor", [0])[0])
        end = start + self.server.page_size
        if end < len(files):
            self.sent["Link"] = f'<{self.server.url}{address.path}?cursor={end}>; rel="next"'
        return [{"type": "file", "path": name, "size": len(data), "oid": _oid(data)} for name, data in files[start:end]]

    def download(self, kind, repo, revision, name):
        if self.server.rate_limit:
            self.server.rate_limit.admit(self.sent)
        self.server.before_download(name)
        found = self.find(kind, repo, revision)
        self.sent["X-Repo-Commit"] = found.sha
        if name not in found.files:
            raise Refused(404, "EntryNotFound")
        self.sent["ETag"] = f'"{_oid(found.files[name])}"'
        self.server.downloads.append(name)
        if self.server.redirects:
            oid = _oid(found.files[name])
            self.server.large[oid] = found.files[name]
            self.status, self.sent["Location"] = 302, f"{self.server.url}/lfs/{oid}"
            return b""
        self.cut = name in self.server.cut_once
        self.server.cut_once.discard(name)
        data = found.files[name]
        if asked := re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")):
            self.server.ranges.append(name)
            self.status, self.sent["Content-Range"] = 206, f"bytes {asked[1]}-{len(data) - 1}/{len(data)}"
            return data[int(asked[1]) :]
        return data

    def validate(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", metadata.get("base_model", "not/given")):
            raise Refused(400)
        return {}

    def preupload(self, kind, repo):
        self.may_write(repo)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    def batch(self, repo):
        self.may_write(repo)
        objects = json.loads(self.body)["objects"]
        return {
            "objects": [o | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{o['oid']}"}}} for o in objects]
        }

    def store(self, oid):
        self.server.large[oid] = self.body
        return {}

    def stored(self, oid):
        return self.server.large[oid]

    def commit(self, kind, repo):
        self.may_write(repo)
        if self.server.refuse_commits:
            raise Refused(400)
        found = self.find(kind, repo)
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "deletedFile":
                del found.files[value["path"]]
            elif key == "file":
                found.files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                found.files[value["path"]] = self.server.large[value["oid"]]
        found.commits += 1
        return {"commitUrl": f"{self.server.url}/{repo}/commit/{found.sha}", "commitOid": found.sha}

    routes = {  # noqa: RUF012
        "GET /api/whoami-v2": whoami,
        "POST /api/repos/create": create,
        "POST /api/validate-yaml": validate,
        f"GET {API}(?:/revision/(?P<revision>[^/]+))?": info,
        f"GET {API}/tree/(?P<revision>[^/]+)": tree,
        f"GET {API}/auth-check/write": may_write,
        f"POST {API}/preupload/main": preupload,
        f"POST {API}/commit/main": commit,
        rf"POST /{REPO}\.git/info/lfs/objects/batch": batch,
        "PUT /lfs/(?P<oid>.+)": store,
        "GET /lfs/(?P<oid>.+)": stored,
        f"(?:GET|HEAD) (?:/(?P<kind>datasets))?/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)": download,
    }
