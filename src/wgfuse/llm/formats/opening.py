"""`open_model`: from a hub name, a folder or a file to a `StoredModel`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn

from wgfuse.core.errors import ModelError, warn
from wgfuse.llm.formats import gguf_model, mlc_model, safetensors_model
from wgfuse.llm.formats.fields import ConfigFields, quoted
from wgfuse.llm.formats.files import LocalFile, first_bytes
from wgfuse.llm.formats.folder import Folder, local_folder
from wgfuse.llm.formats.gguf_header import MAGIC
from wgfuse.llm.formats.source import HubSource, LocalSource, parse_source
from wgfuse.llm.formats.stored import Check, StoredModel
from wgfuse.llm.formats.transformers_config import read_config
from wgfuse.llm.json_files import refuse_placeholder

ADAPTER = "adapter_config.json"
PICKLES = "pytorch_model*.bin", "*.pt", "*.pth", "*.ckpt"
NO_PICKLES = (
    "wgfuse never loads PyTorch's pickle files, since to load one can run any code. "
    "Use a safetensors or GGUF copy of the model."
)
# To name one of these is to name its folder.
INDEXES = safetensors_model.CONFIG, safetensors_model.INDEX, mlc_model.CONFIG, *mlc_model.INDEXES


def open_model(
    source: str | os.PathLike[str],
    revision: str | None = None,
    progress: bool | None = None,
    check: Check | None = None,
) -> StoredModel:
    """Finds the model, downloads what is missing, and checks all but the weights' values.

    `check` is called with the config before any weights are downloaded. By default, a download
    shows its progress only if stderr is a terminal.
    """
    place = parse_source(source)
    check = check or (lambda config: None)
    if isinstance(place, HubSource):
        shown = bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
        return _open_on_hub(place, revision or "main", shown, check)
    if revision is not None:
        raise ModelError(f"{place.path} is on this machine. Only models on the hub have revisions.")
    return _open_local(place, check)


def _open_on_hub(source: HubSource, revision: str, progress: bool, check: Check) -> StoredModel:
    from wgfuse.llm.formats import hub  # Its HTTP client is slow to import.

    folder = hub.open_repository(source.repo, revision, progress)
    try:
        if source.file:
            model = gguf_model.open_gguf(folder, source.file, source.name, check)
        else:
            model = _open_folder(folder, source.quantisation, source.name, check)
    except ModelError as error:
        if isinstance(folder, hub.CachedRepository):
            raise ModelError(f"{error}\n{folder.reason}, so only the cache was read.") from None
        raise
    if isinstance(folder, hub.Repository):
        folder.remember(revision)
    return model


def _open_local(source: LocalSource, check: Check) -> StoredModel:
    path = source.path
    if path.is_dir():
        name = _last_part(path) + (f":{source.quantisation}" if source.quantisation else "")
        return _open_folder(local_folder(path), source.quantisation, name, check)
    start = first_bytes(LocalFile(path))
    if start.startswith(MAGIC) or path.suffix.lower() == ".gguf":
        return gguf_model.open_gguf(Folder(path.parent, str(path), []), path.name, path.name, check)
    if path.name in INDEXES or path.suffix == ".safetensors":
        folder = local_folder(path.parent)
        if path.name not in INDEXES and safetensors_model.candidates(folder):
            shards = safetensors_model.shard_names(folder)
            if path.name not in shards:
                raise ModelError(f"{path} is no part of its folder's model, which is {shards[0]}.")
        return _open_folder(folder, None, _last_part(path.parent), check)
    refuse_placeholder(path, start)
    if path.suffix in (".bin", ".pt", ".pth", ".ckpt") and start.startswith((b"PK", b"\x80")):
        raise ModelError(f"{path} cannot be used. {NO_PICKLES}")
    raise ModelError(f"{path} is neither a GGUF file nor a safetensors file.")


def _last_part(path: Path) -> str:
    return path.resolve().name if path.name in ("", "..") else path.name


def _open_folder(folder: Folder, quantisation: str | None, name: str, check: Check) -> StoredModel:
    if not quantisation:
        if mlc_model.CONFIG in folder.names:
            return mlc_model.open_mlc(folder, name, check)
        if safetensors_model.CONFIG in folder.names and safetensors_model.candidates(folder):
            if ADAPTER in folder.names:
                warn(f"{folder.label} also holds a LoRA adapter, which wgfuse does not apply.")
            return safetensors_model.open_safetensors(folder, name, check)
        if not gguf_model.candidates(folder):
            _refuse_folder(folder)
    return gguf_model.open_gguf(folder, gguf_model.choose(folder, quantisation), name, check)


def _refuse_folder(folder: Folder) -> NoReturn:
    if ADAPTER in folder.names:
        base = ConfigFields.read(folder.fetched(ADAPTER)).text("base_model_name_or_path", "")
        raise ModelError(
            f"{folder.label} is a LoRA adapter{f' for {quoted(base)}' if base else ''}, "
            "not a whole model. Merge it into its base model, with PEFT's merge_and_unload, "
            "and save the result."
        )
    if safetensors_model.CONFIG in folder.names:
        # No other copy of the weights would help with an architecture that is refused.
        read_config(ConfigFields.read(folder.fetched(safetensors_model.CONFIG)))
    elif folder.matching("*.safetensors"):
        raise ModelError(f"{folder.label} has safetensors files, but no config.json.")
    if pickles := folder.matching(*PICKLES):
        raise ModelError(f"{folder.label} has its weights in {pickles[0]}. {NO_PICKLES}")
    raise ModelError(
        f"{folder.label} holds no model. wgfuse looks for config.json with model.safetensors or "
        f"its index, for {mlc_model.CONFIG}, and for GGUF files."
    )
