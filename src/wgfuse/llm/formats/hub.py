"""A repository on the Hugging Face hub, as a folder in the hub's own cache."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import huggingface_hub
import numpy as np
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.download_bar import download_bar
from wgfuse.llm.formats.fields import quoted
from wgfuse.llm.formats.files import LocalFile, ModelFile
from wgfuse.llm.formats.folder import Folder, stays_inside
from wgfuse.llm.tensor import Bytes

COMMIT = re.compile(r"[0-9a-f]{40}")
# Seconds to wait for the list of files. Less if the cache can answer instead.
PATIENCE, PATIENCE_IF_CACHED = 30, 3


class Repository(Folder):
    """One commit, so that all its files belong together."""

    def __init__(self, repo: str, commit: str, sizes: Mapping[str, int], progress: bool) -> None:
        super().__init__(_cache(repo) / "snapshots" / commit, repo, sizes)
        self.repo, self.commit, self.sizes, self.progress = repo, commit, sizes, progress

    def fetch(self, names: Collection[str]) -> None:
        if not (wanted := [name for name in names if not self._has(name)]):
            return
        total = sum(self.sizes[name] for name in wanted)  # Zero if the hub does not say.
        with download_bar(self.repo, total, self.progress) as counter:
            for name in wanted:
                try:
                    huggingface_hub.hf_hub_download(
                        self.repo,
                        name,
                        revision=self.commit,
                        force_download=(self.path / name).exists(),  # Its length is wrong.
                        tqdm_class=counter,
                    )
                except Exception as error:  # Each of the hub's transports has errors of its own.
                    raise _failure(self.repo, name, error) from error

    def peek(self, name: str) -> ModelFile:
        return LocalFile(self.path / name) if self._has(name) else _RemoteFile(self, name)

    def remember(self, revision: str) -> None:
        """Points the cache's branch at this commit. Until then an earlier one serves offline."""
        if revision == self.commit or _cached_commit(self.repo, revision) == self.commit:
            return
        with suppress(OSError):  # A cache may be read-only.
            ref = _cache(self.repo) / "refs" / revision
            ref.parent.mkdir(parents=True, exist_ok=True)
            draft = _cache(self.repo) / f"{uuid.uuid4().hex}.incomplete"
            draft.write_text(self.commit, encoding="ascii")
            draft.replace(ref)

    def _has(self, name: str) -> bool:
        if name not in self.sizes:
            raise ModelError(f"{self.repo} has no file {quoted(name)}.")
        path = self.path / name
        return os.path.isfile(path) and self.sizes[name] in (0, path.stat().st_size)  # noqa: PTH113


class CachedRepository(Folder):
    """What the cache holds of a repository, when the hub cannot be asked."""

    def __init__(self, repo: str, commit: str, reason: str) -> None:
        path = _cache(repo) / "snapshots" / commit
        files = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        super().__init__(path, repo, files)
        self.reason = reason  # Why the hub was not asked, as the start of a sentence.


def open_repository(repo: str, revision: str, progress: bool) -> Repository | CachedRepository:
    if not stays_inside(revision):
        raise ModelError(f"{quoted(revision)} is not the name of a branch, a tag or a commit.")
    cached = _cached_commit(repo, revision)
    try:
        if constants.HF_HUB_OFFLINE:
            raise errors.OfflineModeIsEnabled
        info = huggingface_hub.HfApi().model_info(
            repo,
            revision=revision,
            files_metadata=True,
            timeout=PATIENCE_IF_CACHED if cached else PATIENCE,
        )
        if not COMMIT.fullmatch(commit := info.sha or ""):
            raise ValueError("its answer names no commit")
        sizes = {f.rfilename: f.size or 0 for f in info.siblings or () if stays_inside(f.rfilename)}
    except Exception as error:
        if cached:
            return CachedRepository(repo, cached, _reason(error))
        raise _absence(repo, revision, error) from error
    return Repository(repo, commit, sizes, progress)


class _RemoteFile:
    def __init__(self, repository: Repository, name: str) -> None:
        self.name = f"{repository.repo}/{name}"
        self.size = repository.sizes[name]
        self._place = repository.repo, name
        self._url = huggingface_hub.hf_hub_url(*self._place, revision=repository.commit)
        if not self.size:  # A mirror's list may give no sizes.
            try:
                self.size = huggingface_hub.get_hf_file_metadata(self._url).size or 0
            except Exception as error:
                raise _failure(*self._place, error) from error

    def read(self, offset: int, count: int) -> Bytes:
        try:
            return np.frombuffer(self._request(offset, count) if count else b"", np.uint8)
        except Exception as error:
            raise _failure(*self._place, error) from error

    def _request(self, offset: int, count: int) -> bytes:
        headers = build_hf_headers()
        headers |= {"Range": f"bytes={offset}-{offset + count - 1}", "Accept-Encoding": "identity"}
        with huggingface_hub.get_session().stream(
            "GET", self._url, headers=headers, follow_redirects=True, timeout=PATIENCE
        ) as response:
            hf_raise_for_status(response)
            skip = 0 if response.status_code == 206 else offset  # A mirror may send it all.
            data = bytearray()
            for chunk in response.iter_bytes():
                data += chunk[skip:]
                skip = max(skip - len(chunk), 0)
                if len(data) >= count:
                    return bytes(data[:count])
        raise OSError("the answer was cut short")


def _cache(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"models--{repo.replace('/', '--')}"


def _cached_commit(repo: str, revision: str) -> str | None:
    with suppress(OSError, ValueError):
        ref = _cache(repo) / "refs" / revision
        commit = revision if COMMIT.fullmatch(revision) else ref.read_text("ascii").strip()
        if COMMIT.fullmatch(commit) and (_cache(repo) / "snapshots" / commit).is_dir():
            return commit
    return None


def _summary(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _reason(error: Exception) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    return f"The hub gave no list of files ({_summary(error)})"


def _gated(repo: str) -> ModelError:
    return ModelError(
        f"{repo} is gated. Ask for access on its page on the hub, "
        "then run `hf auth login` or set HF_TOKEN."
    )


def _absence(repo: str, revision: str, error: Exception) -> ModelError:
    if isinstance(error, errors.GatedRepoError):
        return _gated(repo)
    if isinstance(error, errors.RevisionNotFoundError):
        return ModelError(f"{repo} has no branch, tag or commit {quoted(revision)}.")
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status in (401, 403, 404):
        at = "" if revision == "main" else f", at the revision {quoted(revision)},"
        return ModelError(
            f"{repo}{at} is neither a folder here nor a model that the hub will show. Check the "
            "spelling. If the model is private, run `hf auth login` or set HF_TOKEN."
        )
    return ModelError(f"{_reason(error)}, and {repo} is neither a folder here nor in the cache.")


def _failure(repo: str, name: str, error: Exception) -> ModelError:
    if isinstance(error, errors.GatedRepoError):
        return _gated(repo)
    return ModelError(
        f"{repo}/{name} could not be downloaded: {_summary(error)}. "
        "Load the model again to go on. The files that are complete are kept."
    )
