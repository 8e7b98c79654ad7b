"""The parameters that decide which SVM is trained on a matrix."""

from dataclasses import dataclass
from typing import Any

from svmcli.kernels import Kernel, make_kernel

# The share of ordinary rows that novelty detection flags unless it is told otherwise.
DEFAULT_NOVELTY_NU = 0.05
# The fields that a model file stores as they are.
_SAVED = (
    "task",
    "cost",
    "epsilon",
    "nu",
    "tol",
    "rank",
    "max_iter",
    "loss",
    "quantile",
    "nu_on_new_rows",
)


@dataclass(frozen=True)
class SVMParams:
    """The parameters of one SVM. Targets and predictors are taken as they are, unscaled.

    task: "classification", "regression" or "novelty". With `loss` and whether `nu` is given, it
        chooses the formulation, whose `parameters` say which of the others apply.
    class_weight: by class code; it multiplies the weights of that class's rows.
    rank: train on a Nystrom approximation of this rank; 0 chooses it from the number of rows.
    max_iter: stop each problem after this many solver steps, rather than at the usual limit.
    loss: "hinge" (in regression, epsilon-insensitive), "squared" or "quantile".
    quantile: the quantile that the quantile loss estimates.
    nu_on_new_rows: in novelty detection, set the offset so that nu is the share of new ordinary
        rows that are flagged. In LIBSVM it is the share of the training rows, which is smaller.
    seed: the seed with which a Nystrom approximation draws its landmarks.
    """

    task: str
    kernel: Kernel
    cost: float = 1.0
    epsilon: float = 0.1
    nu: float | None = None
    class_weight: tuple[float, ...] | None = None
    tol: float = 1e-3
    rank: int | None = None
    max_iter: int | None = None
    loss: str = "hinge"
    quantile: float | None = None
    nu_on_new_rows: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.task == "novelty" and self.nu is None:
            object.__setattr__(self, "nu", DEFAULT_NOVELTY_NU)
        if self.loss == "quantile" and self.quantile is None:
            object.__setattr__(self, "quantile", 0.5)

    def state(self) -> dict[str, Any]:
        """Return what a model file stores of the parameters."""
        kernel = self.kernel
        return {name: getattr(self, name) for name in _SAVED} | {
            "kernel": {"name": kernel.name, "n_warps": kernel.measure.n_warps, **kernel.settings},
            "class_weight": self.class_weight and list(self.class_weight),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "SVMParams":
        """Rebuild the parameters. Those that the file lacks get their defaults."""
        saved = {name: state[name] for name in _SAVED if name in state}
        class_weight = state["class_weight"] and tuple(state["class_weight"])
        return cls(kernel=make_kernel(**state["kernel"]), class_weight=class_weight, **saved)
