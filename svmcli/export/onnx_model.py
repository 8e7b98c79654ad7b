"""A whole model as one ONNX graph, which takes the raw columns and gives predictions."""

from typing import Any

from svmcli.errors import SvmError
from svmcli.export.columns import GraphColumns
from svmcli.export.decision import check_kernel, decision_values
from svmcli.export.graph import GAP, Graph, Tensor, total
from svmcli.export.inputs import declare_inputs, raw_columns
from svmcli.export.postprocessing import average, classify
from svmcli.export.steps import apply_steps, check_steps
from svmcli.files.writing import json_text
from svmcli.model.parts import TargetScaling
from svmcli.workflow.model import Model

# Each column is an input of its own, and runtimes load a graph with more of them too slowly.
MAX_INPUTS = 100_000


def to_onnx(model: Model) -> Any:
    """Return an `onnx.ModelProto` with an input (rows, 1) for each raw column.

    Its outputs are `prediction` (rows,) and, if they were fitted, `probabilities` (rows, classes).
    """
    _check(model)
    graph = Graph(raw_columns(model))
    decisions, nan_if_unusable = _member_decisions(graph, model)
    weights = [member.weight for member in model.members]
    target = model.target
    metadata = {"task": target.task}
    if target.name:
        metadata["target"] = target.name
    if target.task == "regression":
        predicted = average(decisions, weights) + model.postprocessor.shift + nan_if_unusable
        if target.floor is not None:
            predicted = (predicted < target.floor).choose(target.floor, predicted)
        graph.output("prediction", predicted.take(0), float)
        return graph.model(metadata)
    codes, probabilities = classify(model.postprocessor, decisions, weights)
    labels = nan_if_unusable.op("IsNaN").choose(GAP, codes.pick(target.labels))
    graph.output("prediction", labels.take(0), object)
    if probabilities is not None:
        graph.output("probabilities", probabilities + nan_if_unusable, float, len(target.labels))
    return graph.model(metadata | {"classes": json_text(target.labels)})


def _member_decisions(graph: Graph, model: Model) -> tuple[list[Tensor], Tensor]:
    """Return each member's decision values, and (rows, 1): NaN where there is none, else 0."""
    inputs = declare_inputs(graph, model)
    matrices = {}
    checks = []
    for recipe in dict.fromkeys(member.recipe for member in model.members):
        data = GraphColumns(graph, recipe, inputs)
        matrices[recipe] = apply_steps(data)
        checks += [matrices[recipe].zero_if_finite(), *data.exclusions]
    decisions = [
        _in_target_units(decision_values(member.svm, matrices[member.recipe]), member.scaling)
        for member in model.members
    ]
    checks += [decision.zero_if_finite() for decision in decisions]
    return decisions, total(checks)


def _in_target_units(decision: Tensor, scaling: TargetScaling) -> Tensor:
    """Return what `TargetScaling.inverse` does."""
    if scaling == TargetScaling():
        return decision
    values = decision * float(scaling.scale) + float(scaling.center)
    return values.op("Exp") - float(scaling.shift) if scaling.transform == "log" else values


def _check(model: Model) -> None:
    """Refuse a model that ONNX cannot reproduce, before any of the graph is built."""
    for member in model.members:
        check_kernel(member.svm.params.kernel)
        check_steps(member.recipe)
    n_inputs = len(model.inputs)
    if n_inputs > MAX_INPUTS:
        what = f"the model has {n_inputs:,} columns, and ONNX export takes at most {MAX_INPUTS:,}"
        raise SvmError(what, cure="use --to libsvm")
