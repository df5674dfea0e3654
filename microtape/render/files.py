"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write beside the file, then swap the two in one step."""
    target = Path(path).expanduser().resolve()  # through a link, to keep the link
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save {path}: the folder {target.parent} does not exist. Make it first."
        )
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(13, "It is read-only")
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(f"Cannot save {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
