"""A fitted model in a format that other programs run: ONNX or LIBSVM."""

from svmcli.export.formats import FORMATS, export
from svmcli.export.libsvm_model import label_map, to_libsvm
from svmcli.export.onnx_model import to_onnx

__all__ = ["FORMATS", "export", "label_map", "to_libsvm", "to_onnx"]
