"""Keep a model's training file when a command that was not given that model replaces it.

`svm split` and `svm prep` write the very files that models are trained on, and a script runs them
again, so such an output cannot be refused. The earlier file is kept under another name instead.
"""

import filecmp
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from svmcli.files.atomic import is_stream, keep_earlier
from svmcli.model.data_file import DataFile, kept_copies
from svmcli.runtime.log import log_warning


@contextmanager
def keeping_training_data(*paths: str | None) -> Iterator[None]:
    """Keep a copy of each of `paths` that a model was trained on, if the block changes it."""
    copies = []
    try:
        for path in filter(None, paths):
            model = _model_trained_on(path)
            if model is not None:
                earlier_copies = kept_copies(path)
                kept = keep_earlier(path)
                copies.append((path, model, kept, kept not in earlier_copies))
        yield
    finally:
        for path, model, kept, is_new in copies:
            if not filecmp.cmp(path, kept, shallow=False):
                log_warning(f"{path} held the training data of {model}, which is kept as {kept}")
            elif is_new:
                os.remove(kept)


def _model_trained_on(path: str) -> Path | None:
    """Return a model beside `path`, or in the current folder, that was trained on its bytes."""
    if is_stream(path) or not os.path.isfile(path):
        return None
    for folder in dict.fromkeys([Path(path).parent, Path()]):
        with suppress(OSError):
            for model in sorted(folder.glob("*.svm")):
                data_file = _training_file_of(model)
                if data_file is not None and data_file.has_same_bytes(path):
                    return model
    return None


def _training_file_of(model: Path) -> DataFile | None:
    """Return the training file that a model names, without loading its arrays or checking it."""
    unreadable = (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError)
    if not model.is_file():
        return None
    with suppress(*unreadable), zipfile.ZipFile(model) as archive:
        if archive.getinfo("model.json").compress_type == zipfile.ZIP_STORED:
            content = json.loads(archive.read("model.json"))["content"]
            return DataFile.from_state(content["metadata"]["data_file"], str(model))
    return None
