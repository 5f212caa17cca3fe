"""A Hugging Face hub on 127.0.0.1, which serves folders and notes what is asked of it."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

LISTING = re.compile(r"/api/models/([^/]+/[^/]+)/revision/(.+)")
FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}  # (repo, branch or commit) -> (commit, {name: bytes})
        self.requests = []  # The path of each.
        self.downloads = []  # The name of each file that was asked for whole.
        self.gated = set()  # Repositories.
        self.cut = set()  # Files of which only half is sent.
        self.down = False
        self.gives_sizes = self.gives_ranges = True  # Some mirrors do not.

    def publish(self, repo, folder, branch="main", extra=None):
        """A commit of the folder's files, and of `extra`: contents by name."""
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        files |= extra or {}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.revisions[repo, branch] = self.revisions[repo, commit] = commit, files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if hub.down:
            return  # Hangs up without an answer.
        if not (match := LISTING.fullmatch(path) or FILE.fullmatch(path)):
            return self.refuse(404, "EntryNotFound")
        repo, revision, *name = match.groups()
        if not any(repo == known for known, _ in hub.revisions):
            return self.refuse(401, "RepoNotFound")
        if (repo, revision) not in hub.revisions:
            return self.refuse(404, "RevisionNotFound")
        commit, files = hub.revisions[repo, revision]
        if not name:
            siblings = [
                {"rfilename": name, "size": len(data) if hub.gives_sizes else None}
                for name, data in files.items()
            ]
            listing = {"id": repo, "sha": commit, "siblings": siblings}
            return self.answer(200, json.dumps(listing).encode())
        if repo in hub.gated:
            return self.refuse(403, "GatedRepo")
        if name[0] not in files:
            return self.refuse(404, "EntryNotFound")
        self.send_file(name[0], files[name[0]], commit)

    do_HEAD = do_GET

    def send_file(self, name, data, commit):
        hub, status, start, stop = self.server, 200, 0, len(data)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and hub.gives_ranges:
            status, start, stop = 206, int(wanted[1]), min(int(wanted[2] or stop) + 1, stop)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        if not wanted and self.command == "GET":
            hub.downloads.append(name)
        sent = max(len(data) // 2 - start, 0) if name in hub.cut else None
        self.answer(status, data[start:stop], headers, sent)

    def refuse(self, status, code):
        self.answer(status, b"", {"X-Error-Code": code})

    def answer(self, status, body, headers=None, sent=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):  # The client may have all that it wants.
                self.wfile.write(body[:sent])

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_hub(cache):
    """Points this process's hub client at a new mock, with no token and with its own cache."""
    with MockHub() as hub, pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            patch.setattr(constants, name, value)
        patch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=hub.serve_forever, args=[0.01])
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()
