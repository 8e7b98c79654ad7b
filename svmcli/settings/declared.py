"""Every setting, declared once. Options, config keys, axes and the reference derive from here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

from svmcli.errors import SvmError, suggestion
from svmcli.runtime.control import DEVICES
from svmcli.settings import values as kinds
from svmcli.settings.values import CLASSIC, COLUMN, COLUMNS, PATH, TEXT
from svmcli.values import (
    FLAG,
    NON_NEGATIVE,
    UP_TO_ONE,
    ValueType,
    above_zero,
    choice,
    count,
    number,
    share,
)

# Limits far above what users bring, so that a slip of the hand is refused at once.
MAX_CANDIDATES = 20_000
MAX_FOLDS = 1_000_000
MAX_FEATURES = 10_000_000
FORMATS = ("table", "csv", "tsv", "json", "jsonl", "markdown", "value")


@dataclass(frozen=True)
class Option:
    """The declaration of one setting.

    group: the heading under which the help lists it.
    kind: the type that reads and checks its value.
    aliases, keys: further names as an option (`-C`) and as a config key (`C`).
    axis: `tune` can search over it.
    tasks: the tasks to which it applies; empty for all.
    stored: it shapes the result, so a model records it.
    """

    group: str
    kind: ValueType
    help: str
    default: Any = None
    aliases: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    axis: bool = False
    tasks: tuple[str, ...] = ()
    stored: bool = True

    def read(self, value: Any, where: str) -> Any:
        """Return the canonical value, or raise an error that names the place `where`."""
        return self.kind.check(value, where)


class MemberSettings(NamedTuple):
    """One SVM of an averaged model: the settings in which it differs, and its weight."""

    values: dict[str, Any]
    weight: float


def _declare(group: str, kind: ValueType, help: str, default: Any = None, **traits: Any) -> Any:
    """Return a field of `Settings` that carries its declaration."""
    option = Option(group, kind, help, default, **traits)
    return field(default=default, metadata={"option": option})


_columns = partial(_declare, "Columns")
_task = partial(_declare, "Task")
_kernel = partial(_declare, "Kernel", axis=True)
_loss = partial(_declare, "Loss", axis=True)
_uncertainty = partial(_declare, "Uncertainty")
_recipe = partial(_declare, "Recipe")
_resampling = partial(_declare, "Resampling")
_release = partial(_declare, "Release")
_resources = partial(_declare, "Resources")
_reading = partial(_declare, "Reading")
_search = partial(_declare, "Search", stored=False)
_output = partial(_declare, "Output", stored=False)

_CLASSES = ("classification",)
_NUMBERS = ("regression",)
_SUPERVISED = _CLASSES + _NUMBERS


@dataclass(frozen=True)
class Candidate:
    """The settings in which the SVMs of one search, or of one average, can differ."""

    kernel: str | None = _kernel(
        kinds.KERNEL,
        "linear, poly, rbf, sigmoid, laplace and more. "
        "Default: rbf; linear with --text; tanimoto with --smiles.",
        aliases=("-k",),
    )
    gamma: float | str | None = _kernel(
        above_zero(("scale", "sigest")),
        "Kernel width; larger bends more. Default: scale, 1 / the sum of the variances.",
        aliases=("--sigma",),
        keys=("sigma",),
    )
    degree: int | None = _kernel(count(1, 1000), "The kernel's power. Default: 3 for poly.")
    coef0: float | None = _kernel(number(), "Offset. Default: 1 for poly, 0 for sigmoid.")
    length: int | None = _kernel(count(1, 1000), "Substring length of a string kernel.")
    decay: float | None = _kernel(UP_TO_ONE, "Gap weight of the subsequence kernel.")
    up_to: bool | None = _kernel(FLAG, "Count shorter substrings too.")
    order: int | None = _kernel(count(0, 100), "Order of the bessel kernel.")
    normalize_kernel: bool | None = _kernel(FLAG, "Scale the kernel so that K(x, x) is 1.")

    loss: str | None = _loss(
        choice("hinge", "squared", "quantile"),
        "hinge is the usual SVM, and squared the least-squares SVM. Default: hinge.",
        tasks=_SUPERVISED,
    )
    cost: float | None = _loss(
        above_zero(),
        "Larger is a harder margin. Default: 1, or learned with --column-weights.",
        aliases=("-C",),
        keys=("C",),
    )
    epsilon: float = _loss(
        NON_NEGATIVE,
        "Half-width of the regression tube, in standard deviations of the target.",
        0.1,
        tasks=_NUMBERS,
    )
    nu: float | None = _loss(
        UP_TO_ONE,
        "Use the nu formulation: at most this share of margin errors. Default for novelty: 0.05.",
    )
    class_weight: str | tuple[tuple[str, float], ...] | None = _loss(
        kinds.CLASS_WEIGHT,
        "Multiply the cost of each class. Default: auto, under which the rarer of two "
        "counts as a fifth of the rows or more, or what suits the metric.",
        tasks=_CLASSES,
    )
    target_transform: str = _loss(
        choice("none", "log"),
        "Fit the target's logarithm. Results stay in the target's units.",
        "none",
        tasks=_NUMBERS,
    )

    recipe: tuple[Any, ...] | None = _recipe(
        kinds.RECIPE,
        "Steps that replace the default recipe: names with commas, or a JSON list. "
        "classic is e1071's scaling, and combines with the options below.",
    )
    # Set by `--recipe classic`, which leaves `recipe` empty.
    classic_recipe: bool = False
    no_scale: bool = _recipe(FLAG, "Leave numeric predictors in their own units.", False)
    ramps: bool = _recipe(
        FLAG, "Also give each number as ramps between its quantiles.", False, axis=True
    )
    column_weights: bool = _recipe(
        FLAG, "Learn a weight for each column from the target.", False, axis=True, tasks=_SUPERVISED
    )
    warps: bool = _recipe(
        FLAG,
        "With --column-weights, learn the ramps of each number as one feature.",
        False,
        axis=True,
        tasks=_SUPERVISED,
    )
    whiten: int | None = _recipe(
        count(1, 1000), "Replace the numbers by this many whitened principal components.", axis=True
    )
    nzv: bool = _recipe(FLAG, "Drop predictors that are nearly constant.", False)
    corr: float | None = _recipe(
        UP_TO_ONE, "Drop one of each pair of predictors correlated above this.", axis=True
    )
    lincomb: bool = _recipe(FLAG, "Drop linear combinations of other predictors.", False)
    max_features: int | None = _recipe(
        count(1, MAX_FEATURES),
        "Keep this many input columns, by recursive feature elimination inside each fold.",
        axis=True,
        tasks=_SUPERVISED,
    )
    drop_missing: bool = _recipe(FLAG, "Leave out rows with gaps rather than fill them.", False)

    approximate: int | str | None = _resources(
        kinds.RANK, "Train a low-rank model, for large data.", tasks=_SUPERVISED
    )
    local: bool = _resources(
        FLAG,
        "Train a low-rank model plus local SVMs. The automatic search takes it on large data.",
        False,
        axis=True,
        tasks=_SUPERVISED,
    )


@dataclass(frozen=True)
class Settings(Candidate):
    """The values for one fit. None leaves the choice to the data or the kernel."""

    data: str | None = _declare("Data", PATH, "The table to train on, relative to the config.")

    target: str | None = _columns(
        COLUMN,
        "What to predict. Default: a column named target, label, class or outcome, else the last.",
        aliases=("-t",),
    )
    features: tuple[str, ...] = _columns(
        kinds.SOME_COLUMNS, "Use only these predictors: names, globs and first:last ranges.", ()
    )
    ignore: tuple[str, ...] = _columns(COLUMNS, "Columns to leave out.", ())
    id: tuple[str, ...] = _columns(COLUMNS, "Identifiers: no predictors, copied by predict.", ())
    categorical: tuple[str, ...] = _columns(COLUMNS, "Numbers to treat as categories.", ())
    text: tuple[str, ...] = _columns(COLUMNS, "Free text, or a string kernel's sequences.", ())
    smiles: tuple[str, ...] = _columns(COLUMNS, "Molecules, written as SMILES.", ())
    derive: tuple[tuple[str, str], ...] = _columns(
        kinds.DEFINITIONS, "A new predictor, kept in the model: 'area = first + second'.", ()
    )
    weights: str | None = _columns(COLUMN, "A weight for each row, which multiplies its cost.")
    not_na: tuple[float, ...] = _columns(
        kinds.NUMBERS, "Numbers that are real, though they lie far out like a code for a gap.", ()
    )

    task: str | None = _task(
        choice(*_SUPERVISED, "novelty"), "What to learn. Default: follows from the target."
    )
    positive: str | None = _task(
        kinds.LABEL,
        "The positive one of two classes, or the outliers' label. "
        "Default: yes, true, 1, Y, T or pos, else the rarer.",
        tasks=(*_CLASSES, "novelty"),
    )
    quantile: float | None = _task(
        share(), "Predict this quantile of the target, with the quantile loss.", tasks=_NUMBERS
    )
    min_prediction: float | str | None = _task(
        number(words=("none",)),
        "The least prediction, or none. Default: 0 if the target is never negative.",
        tasks=_NUMBERS,
    )
    no_shift: bool = _task(
        FLAG,
        "Do not shift predictions to keep the target's mean or quantile.",
        False,
        tasks=_NUMBERS,
    )

    members: tuple[MemberSettings, ...] = _declare(
        "Averaging",
        kinds.MEMBERS,
        "In tune, average up to this many SVMs. In fit, a JSON list of their settings and weights.",
        (),
        tasks=_SUPERVISED,
    )
    # Set by `tune --members N`, which leaves `members` empty.
    max_members: int = 1

    probability: bool = _uncertainty(FLAG, "Calibrate probabilities.", False, tasks=_CLASSES)
    threshold: float | str | None = _uncertainty(
        share(("auto",)),
        "Predict the positive class from this probability up; auto chooses it for the metric.",
        tasks=_CLASSES,
    )
    error_cost: tuple[float, float] | None = _uncertainty(
        kinds.ERROR_COST,
        "Costs of a false positive and a false negative. The threshold minimises their mean.",
        tasks=_CLASSES,
    )
    intervals: bool = _uncertainty(FLAG, "Calibrate prediction intervals.", False, tasks=_NUMBERS)

    holdout: float | None = _resampling(share(), "Share of the rows kept aside for scoring.")
    cv: int | str | None = _resampling(
        count(2, MAX_FOLDS, ("loo", "split")),
        "Cross-validation folds, or split to test only a fifth of the rows. "
        "Default: none in fit, and up to 10 in tune.",
    )
    repeats: int = _resampling(count(1, 1000), "Times to repeat the cross-validation.", 1)
    strata: str | None = _resampling(COLUMN, "Stratify by this column. Default: the target.")
    group: str | None = _resampling(
        COLUMN,
        "Keep the rows of each group on one side of a split. Also none (infer no groups), "
        "rows (split even identical rows) or scaffold (with --smiles).",
    )
    time: str | None = _resampling(
        COLUMN, "Train on earlier rows and test on later ones. Also none (infer no time column)."
    )
    fold_column: str | None = _resampling(COLUMN, "Use the folds that this column gives.")
    seed: int = _resampling(count(0, 2**32 - 1), "Seed of every random choice.", 0)
    metric: tuple[str, ...] = _resampling(
        kinds.METRICS,
        "Metrics to report. Training aims at the first. Default: accuracy, or rmse.",
        (),
    )
    predictions: str | None = _resampling(
        PATH, "Write each row's out-of-fold prediction here.", stored=False
    )

    require: tuple[str, ...] = _release(
        kinds.REQUIREMENTS, "Exit with status 3 unless a rule such as 'roc_auc>=0.9' holds.", ()
    )
    refit_all: bool = _release(FLAG, "Train on every row once the holdout is scored.", False)

    jobs: int | None = _resources(count(1, 65_536), "Threads. Default: all cores.", stored=False)
    memory: int | None = _resources(
        kinds.SIZE, "Working memory, such as 2GB. Default: a quarter of the free.", stored=False
    )
    device: str = _resources(
        choice(*DEVICES),
        "Where to compute kernel values; auto takes a GPU for large work.",
        "auto",
        stored=False,
    )
    cluster: str | None = _resources(TEXT, "Address of a Dask scheduler.", stored=False)
    tol: float = _resources(share(), "Stopping tolerance of the solver.", 1e-3)
    time_limit: float | None = _resources(
        above_zero(),
        "Seconds for training; the best answer by then is scored and written.",
        stored=False,
    )

    sep: str | None = _reading(TEXT, "The field separator.")
    decimal: str | None = _reading(TEXT, "The decimal mark.")
    encoding: str | None = _reading(TEXT, "The text encoding.")
    no_header: bool = _reading(FLAG, "There is no header: name the columns 1, 2, 3, ...", False)
    header_rows: int | None = _reading(
        count(1, 100), "The header takes this many rows, of which the first has the names."
    )
    na: tuple[str, ...] | None = _reading(kinds.TEXTS, "The cells that mean missing.")
    sheet: str | None = _reading(TEXT, "The sheet of an Excel workbook.")
    date_order: str | None = _reading(choice("dmy", "mdy"), "How to read dates like 01/02/2024.")

    search: str | None = _search(
        choice("grid", "random", "race", "bayes", "auto"),
        "How to search. Default: grid if cost or gamma is an axis, else auto.",
    )
    candidates: int | None = _search(count(1, MAX_CANDIDATES), "How many candidates to try.")
    select: str = _search(choice("best", "one-se"), "How to choose the winner.", "best")
    nested: int | None = _search(count(2, 1000), "Outer folds that score the whole search.")
    results: str | None = _search(PATH, "Write the score of every fold here.")
    save_config: str | None = _search(PATH, "Write a config that reproduces the winner.")
    resume: bool = _search(FLAG, "Continue an interrupted search.", False)

    output: str | None = _output(
        PATH, "Where to write the model. Default: the data's name with .svm.", aliases=("-o",)
    )
    format: str | None = _output(choice(*FORMATS), "Default: table on a terminal, csv in a pipe.")
    quiet: bool = _output(FLAG, "Print no notes and no progress.", False, aliases=("-q",))

    @property
    def calibrated(self) -> bool:
        """Whether the model gives probabilities, which a threshold needs too."""
        return self.probability or self.threshold is not None or self.error_cost is not None

    @property
    def only_best_counts(self) -> bool:
        """Whether a search takes its best candidate, and neither a simpler one nor an average."""
        return self.select == "best" and self.max_members == 1

    @property
    def keeps_mean(self) -> bool:
        """Whether a regression is shifted to the target's mean. Other errors want the median."""
        wants_median = self.metric[:1] in (("mae",), ("mape",), ("rmsle",))
        return not (self.no_shift or self.classic_recipe or wants_median)

    @property
    def kept_quantile(self) -> float | None:
        """The share of out-of-fold targets that a quantile regression is shifted to cover."""
        return None if self.no_shift or self.classic_recipe else self.quantile

    @property
    def calibrates_predictions(self) -> bool:
        """Whether the predictions themselves depend on out-of-fold values."""
        return self.calibrated or self.kept_quantile is not None

    @property
    def needs_calibration(self) -> bool:
        """Whether the model learns anything from out-of-fold values."""
        return self.calibrates_predictions or self.intervals

    @property
    def weighs_classes(self) -> bool:
        return self.class_weight not in (None, "none")

    @property
    def validated(self) -> bool:
        """Whether the settings ask for a cross-validation."""
        return self.cv is not None or self.fold_column is not None

    @property
    def candidate(self) -> Candidate:
        return Candidate(**{name: getattr(self, name) for name in _CANDIDATE_FIELDS})

    def with_candidate(self, candidate: Candidate) -> "Settings":
        """Return the settings of the one SVM that the candidate describes."""
        return replace(self, members=(), **vars(candidate))

    def with_members(self, members: Sequence[Candidate], weights: Sequence[float]) -> "Settings":
        """Return the settings of a model that averages these candidates."""
        shared = Candidate()
        if len({member.class_weight for member in members}) == 1:
            shared = Candidate(class_weight=members[0].class_weight)
        listed = []
        for member, weight in zip(members, weights, strict=True):
            own = {
                name: value
                for name, value in vars(member).items()
                if value != getattr(shared, name)
            }
            listed.append(MemberSettings(own, float(weight)))
        return replace(self.with_candidate(shared), members=tuple(listed))

    def weighted_members(self) -> list[tuple["Settings", float]]:
        """Return the settings of each SVM of the model, with weights that sum to 1."""
        total = sum(member.weight for member in self.members)
        listed = [
            (replace(self, members=(), **each.values), each.weight / total) for each in self.members
        ]
        return listed or [(self, 1.0)]

    def changed(self) -> dict[str, Any]:
        """Return the stored settings that differ from their defaults, as a config holds them."""
        stored = [name for name, option in SETTINGS.items() if option.stored]
        stored.insert(stored.index("recipe"), "classic_recipe")
        values = {name: getattr(self, name) for name in stored}
        return _config_entries({name: v for name, v in values.items() if v != DEFAULTS[name]})


def _config_entries(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return fields of `Settings` as the plain values that a config file holds."""
    entries: dict[str, Any] = {}
    for name, value in values.items():
        if name == "classic_recipe":
            entries |= {"recipe": CLASSIC} if value else {}
        elif name == "recipe":
            entries |= {} if value is None else {name: [step.entry() for step in value]}
        elif name == "members":
            entries[name] = [
                {"weight": member.weight, **_config_entries(member.values)} for member in value
            ]
        elif name == "error_cost":
            entries[name] = dict(zip(kinds.ERROR_NAMES, value, strict=True))
        elif isinstance(value, tuple):
            entries[name] = dict(value) if name in ("class_weight", "derive") else list(value)
        else:
            entries[name] = value
    return entries


# The order of the groups in the help and in a config file.
_GROUPS = (
    *("Data", "Columns", "Task", "Kernel", "Loss", "Averaging", "Uncertainty", "Recipe"),
    *("Resampling", "Release", "Resources", "Reading", "Search", "Output"),
)
SETTINGS: dict[str, Option] = {
    item.name: item.metadata["option"]
    for group in _GROUPS
    for item in fields(Settings)
    if item.metadata and item.metadata["option"].group == group
}
_CANDIDATE_FIELDS = [item.name for item in fields(Candidate)]
DEFAULTS: dict[str, Any] = vars(Settings())


def settings_in(*groups: str) -> list[str]:
    """Return the names of the settings in these groups, in the order of their declaration."""
    return [name for name, option in SETTINGS.items() if option.group in groups]


def option_name(name: str) -> str:
    return "--" + name.replace("_", "-")


TUNE_SETTINGS = list(SETTINGS)
FIT_SETTINGS = [name for name in SETTINGS if name not in settings_in("Search")]
# The settings of every command that runs a fitted model on data.
USE_SETTINGS = [*settings_in("Reading"), "jobs", "memory", "device", "format", "quiet"]
CANDIDATE_SETTINGS = [name for name in _CANDIDATE_FIELDS if name in SETTINGS]


def read_options(options: Mapping[str, Any], taken: Collection[str] = SETTINGS) -> Settings:
    """Return the settings of a command that has no config file, and takes only those `taken`."""
    values = {}
    for name, value in options.items():
        if value is None:
            continue
        if name not in SETTINGS:
            raise SvmError(f"there is no setting {name}", cure=suggestion(name, taken))
        if name not in taken:
            raise SvmError(f"{name} does not apply here", cure="leave it out")
        values[name] = SETTINGS[name].read(value, option_name(name))
    return Settings(**values)
