"""A recipe's steps are learned on training rows, and turn a table into the SVM's matrix."""

from svmcli.steps.catalog import STEPS
from svmcli.steps.defaults import default_recipe
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.recipe import FeatureMatrix, Recipe, learn_recipe
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.specs import StepSpec, parse_recipe, recipe_axes, step_spec
from svmcli.steps.engine.statistics import target_scaling
from svmcli.steps.engine.step import FeatureOrigin, OutOfTime, Step, SupervisedStep, Supervision

__all__ = [
    "STEPS",
    "Columns",
    "FeatureMatrix",
    "FeatureOrigin",
    "OutOfTime",
    "Recipe",
    "Setting",
    "Step",
    "StepSpec",
    "SupervisedStep",
    "Supervision",
    "default_recipe",
    "learn_recipe",
    "parse_recipe",
    "recipe_axes",
    "step_spec",
    "target_scaling",
]
