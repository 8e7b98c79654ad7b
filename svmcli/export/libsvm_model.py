"""LIBSVM's model file, for the rows that `svm prep --model` writes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from svmcli.errors import SvmError
from svmcli.files.writing import libsvm_lines
from svmcli.kernels import Kernel, shapes
from svmcli.kernels.vectors import Distance, Dot
from svmcli.svm import FittedSVM, class_pairs
from svmcli.workflow.fitted.deciding import Postprocessor
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.notes import log_info

# By measure and shape: LIBSVM's name for the kernel, and the settings that it reads.
_KERNEL_TYPES = {
    (Dot(), shapes.IDENTITY): ("linear", ()),
    (Dot(), shapes.POWER): ("polynomial", ("degree", "gamma", "coef0")),
    (Distance(), shapes.GAUSSIAN): ("rbf", ("gamma",)),
    (Dot(), shapes.TANH): ("sigmoid", ("gamma", "coef0")),
}
# A nu model predicts in the same way, and LIBSVM's Python binding crashes on a many-class nu_svc.
_SVM_TYPES = {"classification": "c_svc", "regression": "epsilon_svr", "novelty": "one_class"}


def label_map(model: Model) -> dict[str, int]:
    """The integer that LIBSVM gives for each label; empty in regression."""
    labels = model.target.labels
    codes = (1, -1) if model.target.task == "novelty" else range(len(labels))
    return dict(zip(labels, codes, strict=True))


def to_libsvm(model: Model) -> str:
    """The text of the model file. A regression predicts in the target's own units."""
    spec = model.machine.spec
    target = model.target
    header = {"svm_type": _SVM_TYPES[target.task], **_kernel(spec.kernel)}
    machine, sigmoid = _with_rule(model.machine, model.rule)
    machine = _transformed(machine, model.scale * target.sign, model.centre)
    classes = {}
    if target.task == "classification":
        machine = _by_class(machine)
        # LIBSVM's decision value is positive for the first label, and ours for the positive class.
        labels = list(range(machine.n_classes))[:: target.sign]
        if target.sign < 0:
            rows = np.roll(np.arange(len(machine.support)), machine.counts[1])
            machine = _taken(machine, rows, machine.coef[:, rows], machine.counts[::-1])
        classes = {"label": labels, **sigmoid, "nr_sv": machine.counts}
    header |= {"nr_class": max(machine.n_classes, 2), "total_sv": len(machine.support)}
    header |= {"rho": -machine.intercept, **classes}
    lines = [f"{key} {_words(value)}\n" for key, value in header.items()]
    vectors = b"".join(libsvm_lines(map(_words, machine.coef.T), machine.vectors))
    return "".join(lines) + "SV\n" + vectors.decode()


def _words(values: Any) -> str:
    return " ".join(map(str, np.atleast_1d(values).tolist()))


def _kernel(kernel: Kernel) -> dict[str, Any]:
    if (kind := _KERNEL_TYPES.get((kernel.measure, kernel.form[0]))) is None:
        cure = "fit with linear, poly, rbf or sigmoid"
        raise SvmError(f"LIBSVM cannot run the {kernel.name} kernel of this model", cure=cure)
    return {"kernel_type": kind[0], **{name: kernel.settings[name] for name in kind[1]}}


def _transformed(machine: FittedSVM, factor: float, shift: float) -> FittedSVM:
    """The machine whose decision is this one's times `factor`, plus `shift`."""
    intercept = machine.intercept * factor + shift
    return replace(machine, coef=machine.coef * factor, intercept=intercept)


def _taken(machine: FittedSVM, rows: np.ndarray, coef: np.ndarray, counts: np.ndarray) -> FittedSVM:
    vectors = machine.vectors[rows]
    support = machine.support[rows]
    return replace(machine, vectors=vectors, support=support, coef=coef, counts=counts)


def _with_rule(machine: FittedSVM, rule: Postprocessor) -> tuple[FittedSVM, dict[str, float]]:
    """A machine whose sign follows the rule, and LIBSVM's sigmoid 1 / (1 + exp(A f + B)).

    With probabilities the decision f becomes the log odds, less those at which the label changes.
    """
    if rule.calibration is None:
        return machine, {}
    if machine.n_classes > 2:
        raise SvmError(
            "LIBSVM cannot reproduce the probabilities that choose among this model's "
            f"{machine.n_classes} classes",
            cure="use --to onnx, or fit without --probability",
        )
    sign = rule.target.sign
    (first, second) = rule.class_weight or (1, 1)
    cut = math.log(second / first)
    if rule.threshold is not None:
        cut = sign * math.log(rule.threshold / (1 - rule.threshold))
    if cut:
        log_info("svm-predict -b 1 ignores the threshold and class weights; take labels without it")
    slope = rule.calibration.slopes[0]
    offset = rule.calibration.offsets[0]
    return _transformed(machine, slope, offset - cut), {"probA": -1.0, "probB": -sign * cut}


def _by_class(machine: FittedSVM) -> FittedSVM:
    """LIBSVM's vectors each belong to one class, whereas landmarks serve every pair.

    So each class but the last gets a copy of them, for the pairs in which it comes first.
    """
    k = machine.n_classes
    count = len(machine.support)
    if len(machine.counts) == k:
        return machine
    first, second = np.array(class_pairs(k)).T
    coef = np.zeros((k - 1, k - 1, count))
    coef[second - 1, first] = machine.coef
    rows = np.tile(np.arange(count), k - 1)
    counts = np.array([count] * (k - 1) + [0])
    return _taken(machine, rows, coef.reshape(k - 1, -1), counts)
