"""Upload a run's checkpoint and model card to the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, errors

from unshortcut import files, migrations
from unshortcut.errors import InputError, UnshortcutError, first_line, listed, quoted
from unshortcut.records import RunRecord
from unshortcut.report import pages

# Left over from another model, these would be loaded with ours or in its place.
_LOADED_FIRST = ("adapter_config.json", "chat_template.jinja", "model.safetensors")


def push(folder: Path, record: RunRecord, repository: str, *, public: bool, overwrite: bool) -> str:
    """Only the checkpoint's own files go: the rest of a run quotes the texts. Returns the repository's address."""
    contents = _checkpoint(folder, record)
    hub = HfApi()
    try:
        address = hub.create_repo(repository, private=not public, exist_ok=True)
        _check_visibility(address.repo_id, is_public=not hub.repo_info(address.repo_id).private, wanted=public)
        _check_files(address.repo_id, set(hub.list_repo_files(address.repo_id)), set(contents), overwrite=overwrite)
        operations = [CommitOperationAdd(name, content) for name, content in contents.items()]
        hub.create_commit(address.repo_id, operations, commit_message="Upload a model trained with unshortcut")
    except InputError:
        raise
    except errors.HFValidationError:
        raise InputError(f"{quoted(repository)} is not a name for a Hub repository. Give OWNER/NAME.") from None
    except Exception as error:  # whatever the HTTP client raises
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            fix = "Log in with a token that can write there: hf auth login"
            raise InputError(f"The Hub does not let you write to {repository}. {fix}") from error
        raise UnshortcutError(f"Can't upload to {repository} ({first_line(error)}). Check the connection.") from error
    return str(address)


def _check_visibility(repository: str, *, is_public: bool, wanted: bool) -> None:
    if is_public and not wanted:
        fix = "Choose another name, or give `public=True` to publish the model."
        raise InputError(f"{repository} already exists, and is public. {fix}")
    if wanted and not is_public:  # its other files may not be meant for the public
        fix = "Make it public in its settings on the Hub, or leave out `public`."
        raise InputError(f"{repository} already exists, and is private. {fix}")


def _check_files(repository: str, present: set[str], uploaded: set[str], *, overwrite: bool) -> None:
    stale = sorted(present.intersection(_LOADED_FIRST) - uploaded)
    if stale:
        fix = "Delete that there, or choose another name."
        raise InputError(f"{repository} has {listed(stale)}, which transformers would apply to this model. {fix}")
    if not overwrite and present & uploaded:
        raise InputError(f"{repository} already has such files. Choose another name, or give `overwrite=True`.")


def _checkpoint(folder: Path, record: RunRecord) -> dict[str, Path | bytes]:
    """The files that the run wrote in model/, by name."""
    digests = record.get("files") or dict.fromkeys(migrations.unlisted_files(dict(record)), "")
    paths = [folder / name for name in digests if Path(name).parent == Path("model") and (folder / name).is_file()]
    contents: dict[str, Path | bytes] = {path.name: path for path in paths}
    if "config.json" not in contents:
        raise InputError(f"{folder} holds no model. Copy the run again.")
    card = folder / "model" / "README.md"
    if card in paths and files.digest(card) == digests["model/README.md"]:  # unless the user has edited it
        contents[card.name] = pages.model_card(record).encode()  # the one that is stored may name local paths
    return contents
