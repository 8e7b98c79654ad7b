"""The public `Model`, which `svmcli.fit`, `svmcli.tune` and `svmcli.load` return."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeAlias

import pandas as pd

from svmcli.dataset.overview import column_table
from svmcli.dataset.sources import Records, Source, as_source
from svmcli.model.parts import FittedModel
from svmcli.model.storage import load_model, save_model
from svmcli.model.summary import summarize, summary_html, summary_text, tuning_table
from svmcli.runtime.log import log_warning
from svmcli.settings.declared import USE_SETTINGS, read_options
from svmcli.settings.keywords import with_keywords
from svmcli.workflow.prediction import PredictOptions, predict_chunks, with_threshold

ModelSource: TypeAlias = "Model | str | os.PathLike[str]"


class Model(FittedModel):
    """A fitted model. Keywords that a method does not name are the options of its command."""

    @classmethod
    def of(cls, fitted: FittedModel) -> "Model":
        """Give a model that was just trained the public calls."""
        return cls(**{field.name: getattr(fitted, field.name) for field in fields(fitted)})

    @with_keywords(USE_SETTINGS)
    def predict(
        self,
        data: Source | Records,
        proba: bool = False,
        decision: bool = False,
        interval: float | None = None,
        keep: str | Sequence[str] = (),
        threshold: float | None = None,
        reasons: int | None = None,
        familiar: bool = False,
        columns: str | Sequence[str] | Mapping[str, str] | None = None,
        top: int | None = None,
        on_error: str = "stop",
        **options: Any,
    ) -> pd.DataFrame:
        """Return the table of `svm predict`: one row for each of the data's, with a frame's index.

        data: a path, a DataFrame, a dict that is one row, or a list of such dicts.
        """
        read_options(options, USE_SETTINGS)
        wanted = PredictOptions.read(
            proba, decision, interval, keep, reasons, familiar, columns, top, on_error
        )
        source = as_source(data, self.formats)
        _warn_if_unconverged(self)
        model = with_threshold(self, threshold)
        frames = []
        for rows, found in predict_chunks(model, source, wanted, options, typed_labels=True):
            frames.append(pd.DataFrame(found, index=rows if top else None, copy=False))
        table = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
        if isinstance(source, pd.DataFrame):
            table.index = source.index[table.index] if top else source.index
        return table

    @with_keywords([*USE_SETTINGS, "metric"])
    def evaluate(
        self,
        data: Source | Records | None = None,
        show: str = "metrics",
        rows: str | None = None,
        against: "ModelSource | Sequence[ModelSource] | None" = None,
        by: str | None = None,
        require: str | Sequence[str] | None = None,
        threshold: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return a table of `svm evaluate`; raise `RequirementError` if `require` fails."""
        from svmcli.evaluation.assessment import assess

        read_options(options, [*USE_SETTINGS, "metric"])
        if isinstance(against, Model | str | os.PathLike):
            against = [against]
        others = [as_model(other) for other in against or ()]
        _warn_if_unconverged(self)
        source = None if data is None else as_source(data, self.formats)
        model = with_threshold(self, threshold)
        assessment = assess(model, source, rows, others, options | {"require": require})
        table = assessment.table(show, by)
        assessment.check()
        if show == "predictions":
            return self._with_typed_labels(table, ["truth", "prediction"])
        return table

    def _with_typed_labels(self, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """Give these columns of labels the type that the labels had in the training DataFrame."""
        target = self.target
        if target.label_type is None:
            return table
        for name in names:
            codes = pd.Index(target.labels).get_indexer(table[name])
            if (codes >= 0).sum() == table[name].count():  # a class that is new stays text
                table[name] = target.typed_labels(codes)
        return table

    def summary(self) -> dict[str, Any]:
        """Return the entries that `svm inspect` prints."""
        return summarize(self)

    def columns(self) -> pd.DataFrame:
        """Return the table of `svm check` for the data that the model was trained on."""
        recipes = dict.fromkeys(member.recipe for member in self.members)
        metadata = self.metadata
        return column_table(metadata.cells, self.roles, self.target, recipes, metadata.warnings)

    def tuning(self) -> pd.DataFrame:
        """Return the table of the search that chose this model, best candidate first."""
        return tuning_table(self)

    def save(
        self,
        path: str | os.PathLike[str],
        inputs: Iterable[str | None] = (),
        default_name: bool = False,
    ) -> str:
        """Write the model atomically, and return its path.

        It may replace a model, but no other kind of file. If it did not converge, and the model at
        `path` did, it is written beside that one as `NAME.unconverged.svm`.

        inputs: further paths that must not be replaced.
        default_name: the user did not choose `path`, so a different model there is kept.
        """
        return save_model(self, os.fspath(path), inputs, default_name)

    def __repr__(self) -> str:
        return summary_text(self)

    def _repr_html_(self) -> str:
        return summary_html(self)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds only data, so opening one runs no code."""
    model = load_model(os.fspath(path), Model)
    _warn_if_unconverged(model)
    return model


def as_model(model: ModelSource) -> Model:
    """Return the model itself, or load the one at a path."""
    return model if isinstance(model, Model) else load(model)


def _warn_if_unconverged(model: Model) -> None:
    if not model.converged:
        name = model.path or "the model"
        log_warning(f"{name} did not converge, so its results are only approximate")
