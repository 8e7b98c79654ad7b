"""The table of steps. Config checks, tuning, the reference and the contract test read it."""

from svmcli.steps.categorical import Categorical, Ordinal
from svmcli.steps.column_weights import ColumnWeights
from svmcli.steps.corr import Corr
from svmcli.steps.date import Date, DateCycles
from svmcli.steps.dummy import Dummy
from svmcli.steps.engine.step import Step
from svmcli.steps.fingerprint import Fingerprint
from svmcli.steps.impute import ImputeMean, ImputeMedian, ImputeMode
from svmcli.steps.impute_knn import ImputeKnn
from svmcli.steps.lincomb import Lincomb
from svmcli.steps.missing import DropMissing, IndicateMissing
from svmcli.steps.pca import Pca, Whiten
from svmcli.steps.power import BoxCox, Log, YeoJohnson
from svmcli.steps.ramps import Ramps
from svmcli.steps.relabel import Novel, Other, Unknown
from svmcli.steps.rescale import Normalize, Range
from svmcli.steps.rfe import Rfe
from svmcli.steps.tails import LogTails
from svmcli.steps.target_encode import TargetEncode
from svmcli.steps.tfidf import Tfidf
from svmcli.steps.variance import Nzv, Zv
from svmcli.steps.wild import CapWild, Clamp, DropWild

_ALL: tuple[type[Step], ...] = (
    Normalize,
    Range,
    CapWild,
    DropWild,
    Clamp,
    LogTails,
    Ramps,
    Dummy,
    TargetEncode,
    Zv,
    Nzv,
    Corr,
    Lincomb,
    Rfe,
    YeoJohnson,
    BoxCox,
    Log,
    ImputeMedian,
    ImputeMean,
    ImputeMode,
    ImputeKnn,
    Unknown,
    Novel,
    Other,
    Pca,
    Whiten,
    ColumnWeights,
    Categorical,
    Ordinal,
    Date,
    DateCycles,
    DropMissing,
    IndicateMissing,
    Tfidf,
    Fingerprint,
)
STEPS: dict[str, type[Step]] = {step.name: step for step in _ALL}
