"""A model in a few named values, and the command that makes it again."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from svmcli.svm.spec import DEFAULT_NOVELTY_NU
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.settings.declared import SETTINGS, option_name
from svmcli.workflow.settings.values import FLAG


def summarize(model: Model) -> dict[str, Any]:
    """Entries that do not apply to the model are left out."""
    machine = model.machine
    target = model.target
    figures = dict(model.record.figures)
    spec = machine.spec
    classifies = target.task == "classification"
    by_class = classifies and len(machine.counts) == len(target.labels)
    summary = {
        "task": target.task,
        "target": target.name,
        "rows": figures.pop("rows"),
        "features": len(model.recipe.features),
        "kernel": spec.kernel.name,
        **spec.kernel.settings,
        **_loss(model),
        "approximate": None if spec.rank is None else len(machine.support),
        "classes": list(target.labels) if classifies else None,
        "positive": None if target.positive is None else target.labels[target.positive],
        "class_weight": spec.class_weight and list(spec.class_weight),
        "probability": model.rule.calibration is not None if classifies else None,
        "threshold": model.rule.threshold,
        "intervals": model.rule.conformal is not None if target.task == "regression" else None,
        "n_support": len(machine.support),
        "n_support_by_class": machine.counts.tolist() if by_class else None,
        "intercept": (target.sign * machine.intercept).squeeze().tolist(),
        "objective": machine.objective.squeeze().tolist(),
        **figures,
        "command": command_line(model.record.config),
    }
    return {name: value for name, value in summary.items() if value is not None or name == "target"}


def _loss(model: Model) -> dict[str, Any]:
    spec = model.machine.spec
    if spec.task == "novelty":
        return {"type": "one-class", "nu": spec.nu or DEFAULT_NOVELTY_NU}
    if spec.task == "classification":
        kind, loss = ("C", {"cost": spec.cost}) if spec.nu is None else ("nu", {"nu": spec.nu})
        return {"type": f"{kind}-classification", **loss}
    kind, value = ("epsilon", spec.epsilon) if spec.nu is None else ("nu", spec.nu)
    return {"type": f"{kind}-regression", "cost": spec.cost, kind: value}


def command_line(config: Mapping[str, Any]) -> str:
    """`svm fit` with these settings, quoted for a shell."""
    data = config.get("data", "DATA")
    words = ["svm", "fit", f"./{data}" if data.startswith("-") and data != "-" else data]
    return shlex.join(words + option_words({n: v for n, v in config.items() if n != "data"}))


def option_words(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        if SETTINGS[name].kind is FLAG:
            words.append(option_name(name if value else f"no_{name}"))
        else:
            words += [option_name(name), _option_value(name, value)]
    return words


def _option_value(name: str, value: Any) -> str:
    if name == "recipe":
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return ",".join(f"{label}={weight}" for label, weight in value.items())
    return ",".join(value) if isinstance(value, list) else str(value)
