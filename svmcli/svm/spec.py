"""Everything that decides which SVM is trained on a matrix."""

from dataclasses import dataclass, fields
from typing import Any

from svmcli.kernels import Kernel, make_kernel

DEFAULT_NOVELTY_NU = 0.5


@dataclass(frozen=True)
class SVMParams:
    """Targets and predictors are taken as they are: nothing is scaled here.

    task: "classification", "regression" or "novelty".
    nu: chooses the nu formulation, in which classification has no cost and regression no epsilon.
    class_weight: by class code; it multiplies the weights of that class's rows.
    rank: train on a Nystrom approximation of this rank; 0 lets the rows choose it.
    max_iter: stop each problem after this many solver steps, rather than at the usual limit.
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

    @property
    def balanced(self) -> bool:
        """Whether the coefficients of each decision sum to 0."""
        return self.task != "novelty" and self.rank is None

    def state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        state["kernel"] = {"name": self.kernel.name, **self.kernel.settings}
        state["class_weight"] = self.class_weight and list(self.class_weight)
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "SVMParams":
        weights = state["class_weight"] and tuple(state["class_weight"])
        return cls(**{**state, "kernel": make_kernel(**state["kernel"]), "class_weight": weights})
