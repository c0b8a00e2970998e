"""Where a model's files are: in a folder, in a run, in the Hugging Face cache or on the Hub."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import xxhash
from huggingface_hub import (
    constants,
    errors,
    get_hf_file_metadata,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)

from unshortcut import log
from unshortcut.errors import InputError, first_line
from unshortcut.models import adapter_folders
from unshortcut.models.adapter_folders import AdapterFolder

_TOKENIZER_FILES = ("tokenizer.json", "tekken.json", "*vocab*", "*.model", "*.spm", "*.tiktoken")
_MODEL_FILES = ("config.json", "adapter_config.json", "*.safetensors", "pytorch_model*.bin", *_TOKENIZER_FILES)
_RECORDS = ("run.json", "calibration.json")  # of the folders that hold a model in model/
_DOWNLOADED = ["*.json", "*.safetensors", "*.jinja", "merges.txt", *_TOKENIZER_FILES]

# A run loads its encoder several times, and need ask the Hub only once.
_on_hub: dict[str, str] = {}  # with its commit
_cached: dict[str, str] = {}


def locate(name: str) -> str:
    """What to give `from_pretrained`: a folder, or the id of a model that the Hub has just answered for."""
    if os.path.exists(path := Path(name).expanduser()):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return str(_checked_folder(path / "model" if any((path / name).is_file() for name in _RECORDS) else path))
    if name in _cached and Path(_cached[name]).is_dir():
        return _cached[name]
    try:
        # Some of transformers' requests have no timeout, so they are made only to a Hub that answers.
        if name not in _on_hub and _has_adapter(name):
            _cached[name] = _download(name)
            return _cached[name]
        if name not in _on_hub:
            about = get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=constants.HF_HUB_ETAG_TIMEOUT)
            _on_hub[name] = about.commit_hash or ""
    except Exception as error:  # whatever the HTTP client raises
        if not remember(name):
            raise InputError(_why_not(name, error)) from error
        if not isinstance(error, errors.OfflineModeIsEnabled):
            log.info(f"The Hub did not give {name}; using the copy in the local cache.")
        return _cached[name]
    return name


def local_folder(name: str) -> Path:
    """The folder with a model's files, which are downloaded if need be."""
    source = locate(name)
    if name in _on_hub:
        source = _cached[name] = _download(name)
        del _on_hub[name]
    return Path(source)


def _download(name: str, revision: str | None = None) -> str:
    """The folder in the cache."""
    return snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED, ignore_patterns="*/*")


def _has_adapter(name: str) -> bool:
    try:
        get_hf_file_metadata(hf_hub_url(name, adapter_folders.CONFIG), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except errors.HfHubHTTPError:
        return False
    return True


def base_of(adapter: AdapterFolder) -> str | None:
    """Its base model, at the revision that it was trained on. None where that is beside it."""
    if not adapter.base or not adapter.base_revision or Path(adapter.base).exists():
        return adapter.base
    try:
        return _download(adapter.base, adapter.base_revision)
    except Exception as error:  # whatever the HTTP client raises
        raise InputError(
            f"The adapter in {adapter.path} needs the revision {adapter.base_revision} of {adapter.base}, and the Hub "
            f"did not give it ({first_line(error)}). Check the revision in its {adapter_folders.CONFIG}."
        ) from error


def model_fingerprint(name: str) -> str:
    """Changes with a model's weights, config or tokenizer. For a model on the Hub, it is its commit."""
    source = locate(name)
    if name in _on_hub or name in _cached:
        return _on_hub.get(name) or Path(source).name
    adapter = AdapterFolder.find(source)
    base = adapter and base_of(adapter)
    digest = xxhash.xxh3_128(model_fingerprint(base).encode() if base else b"")
    for path in sorted({path for pattern in _MODEL_FILES for path in Path(source).glob(pattern)}):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def remember(name: str) -> bool:
    """From now on, take this model from the cache, if it is there."""
    _on_hub.pop(name, None)
    with suppress(errors.HFValidationError):
        for file in ("config.json", adapter_folders.CONFIG):
            config = try_to_load_from_cache(name, file)
            if isinstance(config, str):
                _cached[name] = str(Path(config).parent)
                return True
    return False


def _why_not(name: str, error: Exception) -> str:
    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on huggingface.co, then run: hf auth login"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"{name} is neither a folder nor a model on the Hub. Check the name. If it is private, run: hf auth login"
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"{name} is not a transformers model: it has no config.json. Check the name."
    fix = "Check the name and the connection, or give a local folder."
    return f"Can't reach {name}: it is not a folder, not in the local cache, and the Hub did not give it. {fix}"


def _checked_folder(folder: Path) -> Path:
    if not any((folder / name).is_file() for name in ("config.json", "adapter_config.json")):
        raise InputError(f"{folder} holds no model: it has no config.json. Give a model's folder or Hub id.")
    for path in folder.iterdir():
        if path.suffix in (".safetensors", ".json") and path.is_file() and not os.access(path, os.R_OK):
            raise InputError(f"Can't read {path}: permission denied. Its owner can allow that with chmod a+r.")
    return folder


def lacks_vocabulary(source: str) -> bool:
    return Path(source).is_dir() and not any(path for name in _TOKENIZER_FILES for path in Path(source).glob(name))


def no_vocabulary(name: str) -> InputError:
    fix = "Save the base model's there: AutoTokenizer.from_pretrained(BASE).save_pretrained(FOLDER)."
    return InputError(f"{name} has no tokenizer vocabulary. {fix}")
