"""A recipe's steps are learned on training rows, and turn a table into the SVM's matrix."""

from svmcli.steps.catalog import STEPS
from svmcli.steps.defaults import default_recipe
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.specs import StepSpec, parse_recipe, recipe_axes, step_spec
from svmcli.steps.engine.statistics import target_scaling
from svmcli.steps.engine.step import FeatureOrigin, OutOfTime, Step, SupervisedStep, Supervision
from svmcli.steps.recipe import Prepared, Recipe, learn_recipe

__all__ = [
    "STEPS",
    "Columns",
    "FeatureOrigin",
    "OutOfTime",
    "Prepared",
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
