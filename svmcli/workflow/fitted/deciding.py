"""The old names of `postprocessing`, until their callers have moved."""

from svmcli.workflow.fitted.postprocessing import MAX_BLOCK_DECISIONS as DECISIONS_AT_ONCE
from svmcli.workflow.fitted.postprocessing import ModelOutput, Postprocessor
from svmcli.workflow.fitted.postprocessing import learn_postprocessor as learn_rule

__all__ = ["DECISIONS_AT_ONCE", "ModelOutput", "Postprocessor", "learn_rule"]
