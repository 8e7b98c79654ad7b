"""Choose the rows on which a model is explained: those of some data, or its training data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.sources import Records, Source, as_source, open_table
from svmcli.errors import SvmError, listed
from svmcli.evaluation.assessment import Assessment, assess
from svmcli.evaluation.rows import read_labelled
from svmcli.explain.weights import has_words
from svmcli.files.privacy import current_privacy, privacy_scope
from svmcli.files.selectors import select_columns
from svmcli.files.table import Table
from svmcli.metrics import Metric
from svmcli.model.parts import FittedModel, usable_rows
from svmcli.model.training_data import has_holdout_rows, training_rows
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_warning
from svmcli.settings.declared import USE_SETTINGS, read_options
from svmcli.settings.resources import control_for
from svmcli.settings.scoring import metrics_of
from svmcli.settings.values import ROWS
from svmcli.steps import Columns
from svmcli.steps.engine.columns import SPARSE
from svmcli.steps.engine.inputs import SELECTOR_KINDS, conformed
from svmcli.svm.local.cells import CELL_ROWS, PARTITIONS
from svmcli.svm.local.model import LocalSVM

# Without DATA, about this many rows of the training file are used, so that a large model is
# explained as quickly as a small one.
MAX_ROWS_WITHOUT_DATA = 3000
# Rows x class pairs in a sample that is predicted many times over. It bounds the time.
MAX_SAMPLE_DECISIONS = 2**21
MIN_SAMPLE_ROWS = 200
# The same bound for wide or large models, on the multiply-adds of varying each column once.
MAX_SAMPLE_WORK = 2**34
# A recipe takes about as long over a feature as a kernel does over this many multiply-adds.
WORK_PER_FEATURE = 400
# The same for what a kernel value in the cell of a local model costs besides its features.
WORK_PER_LOCAL_VALUE = 200
_ROW_NAMES = {"holdout": "held-out row", "train": "training row", "all": "row"}


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows that the model can predict, and whose class it knows.

    columns: their predictors, before the recipe.
    truth: (n,) their class codes or target values; NaN where these were not read.
    rows: (n,) their positions among the data rows of their file, from 0.
    part: "train", "holdout" or "all".
    """

    columns: Columns
    truth: np.ndarray
    rows: np.ndarray
    part: str

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        return counted(len(self), _ROW_NAMES[self.part])

    def take(self, rows: np.ndarray) -> "Sample":
        """Return the rows with these indices, or those where this mask is true."""
        columns = self.columns.take(rows)
        return replace(self, columns=columns, truth=self.truth[rows], rows=self.rows[rows])


class Evidence:
    """A model and the rows that explain it, read once for any number of tables and plots.

    data: as `Model.predict` takes it. Without it, the training data is read again.
    rows: "all", "train" or "holdout", as in `svm evaluate`.
    options: the settings `metric`, `repeats` and `seed`, and those for reading and resources.
    """

    def __init__(
        self,
        model: FittedModel,
        data: Source | Records | None = None,
        rows: str | None = None,
        **options: Any,
    ) -> None:
        self.model = model
        self.options = options
        self.settings = read_options(options, [*USE_SETTINGS, "metric", "repeats", "seed"])
        self.control: Control = control_for(self.settings)
        self.rows = None if rows is None else ROWS.read(rows)
        self.data: Table | None = None
        self.importances: dict[tuple[str, ...], pd.DataFrame] = {}
        self._parts: dict[str, Table] = {}
        if data is None and self.rows == "all":
            raise SvmError("all rows means those of DATA", "--rows", "give DATA")
        with privacy_scope(model.privacy):
            if data is not None:
                source = as_source(data)
                self.data = open_table(source, *model.reading(source, options, with_target=True))
            self.privacy = current_privacy()

    @cached_property
    def labelled(self) -> Table | None:
        """The rows of the data that have a target, or None without data."""
        if self.data is None:
            return None
        return read_labelled([self.model], self.data, self.options)[0]

    @cached_property
    def assessment(self) -> Assessment:
        """The predictions that `svm evaluate` would score, or else those of training rows."""
        options = {name: value for name, value in self.options.items() if name != "metric"}
        if self.labelled is not None:
            return assess(self.model, self.labelled, self.rows, None, options)
        if self._chosen_part(self.model.metadata.holdout is not None) == "holdout":
            return assess(self.model, options=options)
        return assess(self.model, self._drawn_from("train"), "train", None, options)

    @property
    def scored_rows(self) -> str:
        """The rows of `assessment` in words, such as `68 held-out rows`."""
        selection = self.assessment.selection
        words = counted(len(self.assessment.scored.rows), _ROW_NAMES[selection.name])
        if selection.flattering and selection.name == "all":
            return f"{words}, partly used in training"
        return words

    @cached_property
    def test_sample(self) -> Sample:
        """The rows on which to measure the model: unseen ones, if there are any."""
        if self.labelled is not None:
            is_scored = np.isin(self.labelled.rows, self.assessment.scored.rows)
            return self.sample_of(self.labelled.take(is_scored), self.assessment.selection.name)
        part = self._chosen_part(has_holdout_rows(self.model))
        return self.sample_of(self._drawn_from(part), part)

    @cached_property
    def sample(self) -> Sample:
        """The rows to draw or to average over: all of the data, or else training rows."""
        if self.rows is not None:
            return self.test_sample
        if self.labelled is not None:
            return self.sample_of(self.labelled, "all")
        return self.sample_of(self._drawn_from("train"), "train")

    @cached_property
    def unlabelled_sample(self) -> Sample:
        """The rows of `sample`, and also those of the data that have no target."""
        if self.data is None or self.rows is not None:
            return self.sample
        return self.sample_of(self.data, "all", labelled=False)

    @property
    def own_metric(self) -> Metric:
        """The metric by which the model was ranked and scored."""
        return metrics_of(self.model.settings)[0]

    def training_part(self, part: str) -> Table:
        """Return all the "train" or "holdout" rows of the model's training data."""
        if part not in self._parts:
            with privacy_scope(self.privacy):
                self._parts[part] = training_rows(self.model, part)
                self.privacy = current_privacy()
        return self._parts[part]

    def all_rows(self) -> Iterator[Table]:
        """Yield the data, or without it the training rows and then any held-out ones."""
        if self.data is not None:
            yield self.data
            return
        yield self.training_part("train")
        if has_holdout_rows(self.model):
            yield self.training_part("holdout")

    @cached_property
    def affordable_rows(self) -> int:
        """The number of rows in which each input column can be varied in about half a second."""
        model = self.model
        work = 1
        for member in model.members:
            vectors = member.svm.vectors
            is_sparse = has_words(member) or SPARSE in member.recipe.inputs.values()
            n_dense = 0 if is_sparse else len(member.recipe.features)
            work += WORK_PER_FEATURE * n_dense + (0 if vectors is None else vectors.size)
            if isinstance(member.svm, LocalSVM):
                work += PARTITIONS * CELL_ROWS * (n_dense + WORK_PER_LOCAL_VALUE)
        by_work = MAX_SAMPLE_WORK // (work * len(model.inputs))
        return min(by_work, MAX_SAMPLE_DECISIONS // model.n_pairs)

    def at_most(self, count: int, sample: Sample, cost: int = 1) -> Sample:
        """Return a seeded draw of `count` rows, or of fewer for many classes or a large model.

        cost: how many times more work a row is than in permutation importance.
        """
        count = min(count, max(MIN_SAMPLE_ROWS, self.affordable_rows) // cost)
        if len(sample) <= count:
            return sample
        random = np.random.default_rng(self.settings.seed)
        return sample.take(np.sort(random.choice(len(sample), count, replace=False)))

    def predictors(self, patterns: str | Sequence[str] = ()) -> list[str]:
        """Return the model's input columns that match, in the order asked, or else all."""
        if self.model.members[0].svm.params.kernel.name == "precomputed":
            what = "a precomputed kernel has no predictors to vary"
            raise SvmError(what, cure="see its rows with svm inspect --show support")
        names = list(self.model.inputs)
        if not patterns:
            return names
        kinds = [SELECTOR_KINDS[kind] for kind in self.model.inputs.values()]
        chosen = select_columns(patterns, names, kinds, "--columns")
        if not chosen:
            raise SvmError("no predictor matches", "--columns", f"choose from {listed(names)}")
        asked = patterns.split(",") if isinstance(patterns, str) else patterns
        order = {name.strip().casefold(): place for place, name in enumerate(asked)}
        return sorted(chosen, key=lambda name: order.get(name.casefold(), len(order)))

    def _chosen_part(self, has_holdout: bool) -> str:
        return self.rows or ("holdout" if has_holdout else "train")

    def _drawn_from(self, part: str) -> Table:
        """Return a seeded draw from a part of the training data, with a row of every class."""
        table = self.training_part(part)
        if len(table) <= MAX_ROWS_WITHOUT_DATA:
            return table
        order = np.random.default_rng(self.settings.seed).permutation(len(table))
        drawn = order[:MAX_ROWS_WITHOUT_DATA]
        if self.model.target.scored_as == "classification":
            _, codes = self.model.target.read(table)
            _, firsts = np.unique(codes[order], return_index=True)
            drawn = np.union1d(drawn, order[firsts])
        return table.take(np.sort(drawn))

    def sample_of(self, table: Table, part: str, labelled: bool = True) -> Sample:
        """Return the rows that have a prediction and, if they are `labelled`, a known class."""
        target = self.model.target
        columns = conformed(Columns.of(table), self.model.inputs)
        truth = target.read(table)[1] if labelled else np.full(len(table), np.nan)
        kept = usable_rows(self.model.feature_matrices(columns, self.control))
        if labelled and target.task == "classification":
            kept &= truth < len(target.labels)
        if not kept.any():
            what = "no row has a prediction" + (" and a known class" if labelled else "")
            raise SvmError(what, table.source)
        if not kept.all():
            reason = "a gap or an unknown class" if labelled else "a gap"
            log_warning(f"left out for {reason}: {counted(int((~kept).sum()))}")
        return Sample(columns, truth, table.rows, part).take(kept)
