"""Write the files of an exported model."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from svmcli.errors import SvmError, suggestion
from svmcli.export.libsvm_model import label_map, to_libsvm
from svmcli.export.onnx_model import to_onnx
from svmcli.files.outputs import ONNX, TEXT, check_output, is_stream, open_output
from svmcli.files.privacy import privacy_scope
from svmcli.files.writing import EXTENSIONS, json_text
from svmcli.runtime.log import log_info
from svmcli.workflow.model import Model

FORMATS = ("onnx", "libsvm")
LABELS_SUFFIX = ".labels.json"


def _libsvm_files(model: Model, path: str) -> dict[str, bytes]:
    files = {path: to_libsvm(model).encode()}
    if labels := label_map(model):
        log_info("labels: " + ", ".join(f"{code} is {label}" for label, code in labels.items()))
        # Standard output and devices have no place beside them.
        if not is_stream(path):
            files[path + LABELS_SUFFIX] = (json_text(labels) + "\n").encode()
    return files


def export(
    model: Model, path: str | os.PathLike[str], to: str, inputs: Iterable[str | None] = ()
) -> list[str]:
    """Write a model as `svm export` does, and return the paths written. None may be an input."""
    if to not in FORMATS:
        raise SvmError(f"there is no format {to}", "--to", suggestion(to, FORMATS))
    path = os.fspath(path)
    suffix = Path(path).suffix.lower()
    if suffix in EXTENSIONS and suffix != ".libsvm":
        raise SvmError(f"{suffix} is for tables, not models", path, f"use .{to}")
    files = (
        {path: to_onnx(model).SerializeToString()} if to == "onnx" else _libsvm_files(model, path)
    )
    protected = [*inputs, model.metadata.config.get("data")]
    kind = ONNX if to == "onnx" else TEXT
    # The files replace older ones together: new labels beside an old model would misname classes.
    with privacy_scope(model.privacy), ExitStack() as drafts:
        for name, content in files.items():
            model.check_output(name)
            check_output(name, protected, kind)
            stream = drafts.enter_context(open_output(name, kind))
            stream.write(content)
            stream.flush()
    return list(files)
