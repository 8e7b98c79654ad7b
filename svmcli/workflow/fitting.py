"""From data and settings to a finished model: fit, cross-validate, calibrate, judge and save."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from svmcli.dataset.inference import read_problem
from svmcli.dataset.sources import Source, is_path
from svmcli.files.privacy import privacy_scope
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_warning
from svmcli.settings.config import Config, configure
from svmcli.settings.declared import FIT_SETTINGS, Settings
from svmcli.settings.keywords import with_keywords
from svmcli.settings.resources import ProgressCallback, control_for
from svmcli.training.final import final_model
from svmcli.workflow.model import Model
from svmcli.workflow.outputs import check_outputs


@privacy_scope()
@with_keywords(FIT_SETTINGS)
def fit(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> Model:
    """Do what `svm fit` does, with its options as keywords. Only `output` saves the model."""
    is_file = is_path(data)
    checked = configure({"data": data if is_file else None, **settings}, config)
    model = fit_config(checked, None if is_file else data, checked.settings.output)
    warn_if_unconverged(model)
    return model


def warn_if_unconverged(model: Model) -> None:
    """Tell a Python user what the command says by its exit status."""
    if not model.converged:
        log_warning("the solver did not converge, so the model is only approximate")


def fit_config(
    config: Config,
    data: Source | None = None,
    output: str | None = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Fit the model that a config describes, on `data` or else its own, and save it at `output`."""
    limits = control_for(config.settings, progress)
    inputs = [config.settings.data, config.path]
    check_outputs(config.settings, output, inputs)
    problem = read_problem(data, config)
    settings = problem.config.single()
    with for_training(limits, settings) as control:
        model = Model.of(final_model(problem, settings, control))
    if output is not None:
        model = replace(model, path=model.save(output, inputs, settings.output is None))
    return model


@contextmanager
def for_training(control: Control, settings: Settings) -> Iterator[Control]:
    """Yield `control`, connected to the cluster if there is one."""
    if settings.cluster is None:
        yield control
        return
    from svmcli.workflow.cluster import spreader

    with spreader(settings.cluster, settings.memory) as spread:
        yield replace(control, spread=spread)
