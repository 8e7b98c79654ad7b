"""A model in LIBSVM's file format. It takes the rows that `svm prep --model` writes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcli.calibration.probability import SigmoidCalibration
from svmcli.errors import SvmError
from svmcli.files.writing import libsvm_lines
from svmcli.kernels import Kernel
from svmcli.model.postprocessing import Postprocessor
from svmcli.runtime.log import log_info, log_warning
from svmcli.svm import FittedSVM, class_pairs
from svmcli.svm.local.model import LocalSVM
from svmcli.workflow.model import Model

# For each kernel that LIBSVM has: its name there, and the settings that it reads.
_KERNEL_TYPES = {
    "linear": ("linear", ()),
    "poly": ("polynomial", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "wl": ("linear", ()),
}
# All formulations of a task predict in the same way. LIBSVM's own nu types are avoided, because
# its Python binding crashes on a nu_svc of many classes.
_SVM_TYPES = {"classification": "c_svc", "regression": "epsilon_svr", "novelty": "one_class"}


@dataclass(frozen=True, eq=False)
class _SupportVectors:
    """Vectors in LIBSVM's layout: grouped by class, with `counts` in each.

    coef: (max(classes - 1, 1), vectors). A vector of class c has its coefficient against class d
        in row d if d < c, and otherwise in row d - 1.
    """

    vectors: Any
    coef: np.ndarray
    counts: np.ndarray


def label_map(model: Model) -> dict[str, int]:
    """Return the integer that LIBSVM gives for each label. It is empty in regression."""
    labels = model.target.labels
    codes = (1, -1) if model.target.task == "novelty" else range(len(labels))
    return dict(zip(labels, codes, strict=True))


def to_libsvm(model: Model) -> str:
    """Return the text of the model file. A regression predicts in the target's own units."""
    member, *others = model.members
    if others:
        what = f"a LIBSVM export needs a model of one SVM, and this one averages {len(others) + 1}"
        raise SvmError(what, cure="make one with svm tune --members 1")
    svm = member.svm
    if isinstance(svm, LocalSVM):
        raise SvmError("LIBSVM cannot run a local model", cure="use --to onnx")
    if svm.params.kernel.measure.n_warps:
        raise SvmError(
            "LIBSVM cannot compare warps", cure="use --to onnx, or train with --no-warps"
        )
    target = model.target
    header = {"svm_type": _SVM_TYPES[target.task], **_kernel_header(svm.params.kernel)}
    if member.scaling.transform != "none":
        raise SvmError(
            f"LIBSVM cannot undo the {member.scaling.transform} transform of this model's target",
            cure="use --to onnx, or fit it again with --target-transform none",
        )
    slope, offset, sigmoid = _decision_rule(model.postprocessor)
    # LIBSVM's decision value is positive for its first label, which is made the positive class.
    factor = member.scaling.scale * slope * target.sign
    intercept = svm.intercept * factor + offset * target.sign + member.scaling.center
    intercept += model.postprocessor.shift
    if target.floor is not None:
        log_warning(f"LIBSVM cannot cut predictions at {target.floor:g}, so it may give lower ones")
    support = _support_vectors(svm)
    if target.sign < 0:  # The second of two classes comes first.
        order = np.roll(np.arange(support.coef.shape[1]), support.counts[1])
        support = _SupportVectors(
            support.vectors[order], support.coef[:, order], support.counts[::-1]
        )
    header["nr_class"] = max(svm.n_classes, 2)
    header["total_sv"] = support.coef.shape[1]
    header["rho"] = -intercept
    if target.task == "classification":
        header["label"] = list(range(svm.n_classes))[:: target.sign]
        header |= sigmoid
        header["nr_sv"] = support.counts
    lines = [f"{key} {_words(value)}\n" for key, value in header.items()]
    vectors = libsvm_lines(map(_words, support.coef.T * factor), support.vectors)
    return "".join(lines) + "SV\n" + b"".join(vectors).decode()


def _words(values: Any) -> str:
    return " ".join(map(str, np.atleast_1d(values).tolist()))


def _kernel_header(kernel: Kernel) -> dict[str, Any]:
    if kernel.name not in _KERNEL_TYPES or kernel.settings.get("normalize_kernel"):
        raise SvmError(
            f"LIBSVM cannot run the {kernel.name} kernel of this model",
            cure="fit it again with --kernel rbf (or linear, poly or sigmoid)",
        )
    name, settings = _KERNEL_TYPES[kernel.name]
    return {"kernel_type": name, **{setting: kernel.settings[setting] for setting in settings}}


def _decision_rule(postprocessor: Postprocessor) -> tuple[float, float, dict[str, float]]:
    """Return a slope and an offset for the decision f, and LIBSVM's sigmoid 1 / (1 + exp(A f + B)).

    With probabilities, f becomes the log odds less those at which the label changes. Its sign
    then follows the threshold or the class weights.
    """
    calibration = postprocessor.calibration
    if calibration is None:
        return 1.0, 0.0, {}
    if not isinstance(calibration, SigmoidCalibration):
        raise SvmError(
            "LIBSVM cannot reproduce the probabilities that choose among this model's "
            f"{calibration.n_classes} classes",
            cure="use --to onnx, or fit it again without --probability",
        )
    sign = postprocessor.target.sign
    threshold = postprocessor.threshold
    if threshold is None:
        first, second = postprocessor.class_weight or (1, 1)
        cut = math.log(second / first)
    else:
        cut = sign * math.log(threshold / (1 - threshold))
    if cut:
        log_info("svm-predict -b 1 ignores the threshold and class weights; take labels without it")
    sigmoid = {"probA": -1.0, "probB": -sign * cut}
    return calibration.slopes[0], calibration.offsets[0] - cut, sigmoid


def _support_vectors(svm: FittedSVM) -> _SupportVectors:
    """Return the vectors to write. Those of a linear SVM are its weights, one for each pair."""
    if svm.params.kernel.name == "linear":
        weights = svm.weights()
        if svm.n_classes < 2:
            return _SupportVectors(weights, np.ones((1, 1)), np.array([1]))
        first, second = np.array(class_pairs(svm.n_classes)).T
        coef = np.zeros((svm.n_classes - 1, len(first)))
        coef[second - 1, np.arange(len(first))] = 1
        return _SupportVectors(weights, coef, np.bincount(first, minlength=svm.n_classes))
    if len(svm.counts) < svm.n_classes:
        return _landmarks_by_class(svm)
    return _SupportVectors(svm.vectors, svm.coef, svm.counts)


def _landmarks_by_class(svm: FittedSVM) -> _SupportVectors:
    """Give each class but the last a copy of the landmarks, for the pairs that it comes first in.

    The landmarks of an approximate SVM serve every pair, whereas LIBSVM's vectors have one class.
    """
    n_copies = svm.n_classes - 1
    n_landmarks = len(svm.support)
    first, second = np.array(class_pairs(svm.n_classes)).T
    coef = np.zeros((n_copies, n_copies, n_landmarks))
    coef[second - 1, first] = svm.coef
    vectors = svm.vectors[np.tile(np.arange(n_landmarks), n_copies)]
    counts = np.array([n_landmarks] * n_copies + [0])
    return _SupportVectors(vectors, coef.reshape(n_copies, -1), counts)
