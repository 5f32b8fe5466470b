"""Where a name keeps the record of its test split, and the key that goes with it.

In a git or DVC project that is `.bitnas/splits/`, so that one commit gives one split everywhere.
Elsewhere it is the state folder.
"""

from contextlib import suppress
from pathlib import Path

from bitnas.errors import UserError
from bitnas.storage import digest, locked, write_whole

SHARED_FOLDER = Path(".bitnas", "splits")


def plain_name(name: str) -> str:
    """DVC cannot have a dot in a dataset's key, which names this folder in dvc.yaml."""
    return name.replace(".", "_")


def record_folder(state: Path, name: str) -> Path:
    """The folder of `name`'s records. Those made outside git are brought along when git comes."""
    project, own = state.parent, state / "splits" / name
    shared = project / SHARED_FOLDER / plain_name(name)
    folders = (project, *project.parents)
    if not shared.is_dir() and not any((f / m).exists() for f in folders for m in (".git", ".dvc")):
        return own
    with locked(own):
        # Or git on Windows would change the line ends, and DVC would see another record.
        if not (attributes := shared / ".gitattributes").exists():
            write_whole(attributes, b"* -text\n")
        adopt_records(own, shared)
    return shared


def adopt_records(source: Path, target: Path) -> None:
    """Copy the records and keys that `target` lacks."""
    for file in source.glob("[!.]*"):
        if not (target / file.name).exists():
            write_whole(target / file.name, file.read_bytes())


def ensure_key(state: Path, name: str) -> Path:
    """A key is named after itself, so that two made in different clones merge without conflict."""
    from cryptography.fernet import Fernet

    folder = record_folder(state, name)
    with locked(state / "splits" / name):
        if not any(folder.glob("*.key")):
            key = Fernet.generate_key()
            write_whole(folder / f"{digest(key)[:8]}.key", key)
    return min(folder.glob("*.key"))


def seal(text: str, state: Path, name: str) -> str:
    """Encrypt what a tracking server must keep but not read."""
    from cryptography.fernet import Fernet

    file = ensure_key(state, name)
    try:
        return Fernet(file.read_bytes().strip()).encrypt(text.encode()).decode()
    except ValueError:
        raise UserError(f"{file} is damaged. Restore it from git or from a colleague.") from None


def unseal(sealed: str, state: Path) -> str | None:
    """None if no key in this project opens it."""
    folders = (state.parent / SHARED_FOLDER, state / "splits")
    for file in (file for folder in folders for file in folder.glob("*/*.key")):
        from cryptography.fernet import Fernet, InvalidToken  # `serve` runs without it.

        with suppress(InvalidToken, ValueError):
            return Fernet(file.read_bytes().strip()).decrypt(sealed).decode()
    return None
