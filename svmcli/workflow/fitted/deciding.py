"""The old names of `postprocessing`, until their callers have moved."""

from typing import Any

from svmcli.svm import class_margins
from svmcli.workflow.fitted.postprocessing import MAX_BLOCK_DECISIONS as DECISIONS_AT_ONCE
from svmcli.workflow.fitted.postprocessing import ModelOutput, Postprocessor, learn_postprocessor


def learn_rule(plain: Any, decision: Any, *rest: Any) -> Postprocessor:
    return learn_postprocessor(plain, class_margins(decision, len(plain.target.labels)), *rest)


__all__ = ["DECISIONS_AT_ONCE", "ModelOutput", "Postprocessor", "learn_rule"]
