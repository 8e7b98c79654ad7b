"""Target encoding: a category becomes the effect of its level on the target."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.resampling import Design, cross_fitting_folds
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import CATEGORY, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import target_scaling
from svmcli.steps.engine.step import Expansion, SupervisedStep, Supervision, TidyRow
from svmcli.steps.relabel import unseen_notes

# Each training row is encoded from the rows of the other folds, so never from its own target, nor
# from that of its copies or its group.
_CROSS_FITTING_FOLDS = 10
# Only the commonest classes get a column, so that many classes do not swamp the other predictors.
_MAX_ENCODED_CLASSES = 20
# A regression's target is clipped at this many standard deviations, so that one row cannot
# decide a level's effect.
_MAX_DEVIATION = 6.0


@dataclass(frozen=True, eq=False)
class TargetEncode(Expansion, SupervisedStep):
    """Replace a category by the mean target of its level, shrunk towards the overall mean.

    The effect is in standard deviations of the target, and 0 for a gap or an unseen level. With
    three or more classes there is one output for each. The shrinkage is the empirical Bayes
    estimate of a one-way random effects model, so a column without signal is nearly all 0.

    levels: for each column, its levels in training.
    effects: for each column, (outputs, levels).
    """

    name = "target_encode"
    takes = (CATEGORY,)
    settings: ClassVar = {
        "min_levels": Setting(int, 2, "Only for columns with at least this many levels", 1),
        "keep": Setting(bool, False, "Keep the category too, for a later step such as dummy"),
    }

    levels: list[list[str]]
    effects: list[np.ndarray]
    keep: bool

    @classmethod
    def learn_with_target(
        cls, data: Columns, columns: list[str], control: Control, settings: Any, target: Supervision
    ) -> Self:
        seen = {name: list(data.categories[name].seen()) for name in columns}
        names = [name for name in columns if len(seen[name]) >= settings.min_levels]
        if not names:
            return cls([], [], [], [], settings.keep)
        labels, response = _response(target)
        weights = _row_weights(target)
        levels = [seen[name] for name in names]
        effects = [
            _effects(data.categories[name].codes_in(own), len(own), response, weights)
            for name, own in zip(names, levels, strict=True)
        ]
        outputs = cls.output_names(data, names, [labels] * len(names))
        return cls(names, outputs, levels, effects, settings.keep)

    def apply(self, data: Columns, control: Control) -> Columns:
        blocks = []
        notes = []
        for name, levels, effects in zip(self.columns, self.levels, self.effects, strict=True):
            blocks.append(_looked_up(effects, data.categories[name].codes_in(levels)))
            if not self.keep:  # otherwise the step that takes the category gives the note
                notes += unseen_notes(data, name, levels, "it has no effect")
        return self._with_blocks(data, blocks).noting(notes)

    def apply_to_training(self, data: Columns, control: Control, target: Supervision) -> Columns:
        """Return the training rows, each encoded without the rows of its own fold."""
        if not self.columns:
            return data
        rows = np.flatnonzero(data.usable)
        target = target.take(rows)
        _, response = _response(target)
        weights = _row_weights(target)
        design = target.design or Design(len(rows))
        folds = cross_fitting_folds(design, _CROSS_FITTING_FOLDS, target.seed)
        blocks = []
        for name, levels in zip(self.columns, self.levels, strict=True):
            codes = data.categories[name].codes_in(levels)[rows]
            block = np.zeros((len(response), len(data)))
            for fold in range(_CROSS_FITTING_FOLDS):
                held_out = folds == fold
                effects = _effects(codes, len(levels), response, np.where(held_out, 0, weights))
                block[:, rows[held_out]] = _looked_up(effects, codes[held_out])
            blocks.append(block)
        return self._with_blocks(data, blocks)

    def _with_blocks(self, data: Columns, blocks: list[np.ndarray]) -> Columns:
        if not blocks:
            return data
        rest = data if self.keep else data.without(self.columns)
        return rest.with_numbers(self.all_outputs(), np.concatenate(blocks))

    def known_levels(self, column: str) -> list[str]:
        return self.levels[self.columns.index(column)] if column in self.columns else []

    def tidy(self) -> list[TidyRow]:
        rows: list[TidyRow] = []
        for place, name in enumerate(self.columns):
            for output, effects in zip(self.outputs[place], self.effects[place], strict=True):
                pairs = zip(self.levels[place], effects.tolist(), strict=True)
                rows += [(name, f"{output} of {level}", effect) for level, effect in pairs]
        return rows

    def scaled_outputs(self) -> list[str]:
        return self.all_outputs()


def _response(target: Supervision) -> tuple[list[str], np.ndarray]:
    """Return the outputs' labels, and the target as (outputs, rows) with a total variance of 1."""
    if target.task == "regression":
        center, scale = target_scaling(target.y)
        deviation = np.clip((target.y - center) / scale, -_MAX_DEVIATION, _MAX_DEVIATION)
        return ["effect"], deviation[None]
    classes, counts = np.unique(target.y, return_counts=True)
    if len(classes) <= 2:
        encoded = classes[-1:]
        labels = ["effect"]
    else:
        encoded = np.sort(classes[np.argsort(-counts, kind="stable")[:_MAX_ENCODED_CLASSES]])
        labels = [f"effect_{code + 1}" for code in encoded.tolist()]
    indicators = (target.y == encoded[:, None]).astype(float)
    return labels, indicators / (np.sqrt(indicators.var(axis=1).sum()) or 1.0)


def _row_weights(target: Supervision) -> np.ndarray:
    """Return the rows' weights, scaled so that they add up to their effective number."""
    if target.weights is None or not target.weights.any():
        return np.ones(len(target.y))
    weights = target.weights / target.weights.max()
    return weights * (weights.sum() / np.square(weights).sum())


def _effects(
    codes: np.ndarray, n_levels: int, response: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return (outputs, levels): each level's shrunken difference from the mean response.

    A level of n rows keeps the share n / (n + within / between) of its difference. The variances
    within and between levels are the analysis-of-variance estimates.
    """
    weights = np.where(codes < 0, 0, weights)
    codes = np.maximum(codes, 0)
    sizes = np.bincount(codes, weights, n_levels)
    total = sizes.sum()
    n_present = np.count_nonzero(sizes)
    if n_present < 2 or total < n_present + 1:
        return np.zeros((len(response), n_levels))
    centered = response - (response * weights).sum(axis=1, keepdims=True) / total
    sums = np.array([np.bincount(codes, weights * row, n_levels) for row in centered])
    squares_between = (sums[:, sizes > 0] ** 2 / sizes[sizes > 0]).sum()
    squares_within = max((centered**2 * weights).sum() - squares_between, 0.0)
    within = squares_within / (total - n_present)
    between = (squares_between - (n_present - 1) * within) / (total - (sizes**2).sum() / total)
    if not between > 0:
        return np.zeros((len(response), n_levels))
    return np.divide(sums, sizes + within / between, out=np.zeros_like(sums), where=sizes > 0)


def _looked_up(effects: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return (outputs, rows). The added zeros serve both unseen levels and gaps (code -1)."""
    return np.pad(effects, ((0, 0), (0, 1)))[:, codes]
