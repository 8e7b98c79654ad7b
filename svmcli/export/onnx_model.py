"""A whole model as one ONNX graph: raw columns in, predictions out."""

from functools import reduce
from operator import add
from typing import Any

from svmcli.errors import SvmError
from svmcli.export.columns import GAP, GraphColumns
from svmcli.export.graph import Graph
from svmcli.export.machine import check_kernel, decisions
from svmcli.export.rule import classify
from svmcli.export.steps import apply_steps, check_steps
from svmcli.files.writing import json_text
from svmcli.workflow.fitted.model import Model

MAX_INPUTS = 100_000


def to_onnx(model: Model) -> Any:
    """An `onnx.ModelProto` with an input (rows, 1) for each raw column.

    Its outputs are `prediction` (rows,) and, if they were fitted, `probabilities` (rows, classes).
    """
    _check(model)
    graph = Graph(list(model.recipe.inputs))
    target = model.target
    data = GraphColumns(graph, model)
    matrix = apply_steps(data)
    decision = decisions(model.machine, matrix)
    if target.task == "regression":
        decision = decision * model.scale + model.centre
    spoiled = reduce(add, [matrix.spoiled(), decision.spoiled(), *data.spoilers])
    metadata = {"task": target.task, **({"target": target.name} if target.name else {})}
    if target.task == "regression":
        graph.output("prediction", (decision + spoiled).take(0), float)
        return graph.model(metadata)
    codes, chances = classify(model.rule, decision)
    labels = spoiled.op("IsNaN").choose(GAP, codes.pick(target.labels))
    graph.output("prediction", labels.take(0), object)
    if chances is not None:
        graph.output("probabilities", chances + spoiled, float, len(target.labels))
    return graph.model(metadata | {"classes": json_text(target.labels)})


def _check(model: Model) -> None:
    check_kernel(model.machine.spec.kernel)
    check_steps(model.recipe)
    if (count := len(model.recipe.inputs)) > MAX_INPUTS:
        what = f"the model has {count:,} columns, and ONNX export takes at most {MAX_INPUTS:,}"
        raise SvmError(what, cure="use --to libsvm")
