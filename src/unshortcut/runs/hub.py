"""Upload a run's checkpoint and model card to the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, errors

from unshortcut.errors import InputError, UnshortcutError, first_line, quoted


def push(folder: Path, repository: str, *, public: bool, overwrite: bool) -> str:
    """Only the model's folder goes: the rest of a run quotes the training texts. Returns the repository's address."""
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder} holds no model. Copy the run again.")
    hub, paths = HfApi(), sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    try:
        address = hub.create_repo(repository, private=not public, exist_ok=True)
        if not overwrite and set(hub.list_repo_files(address.repo_id)) & {path.name for path in paths}:
            raise InputError(
                f"{address.repo_id} already has such files. Choose another name, or give `overwrite=True`."
            )
        operations = [CommitOperationAdd(path.name, path) for path in paths]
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
