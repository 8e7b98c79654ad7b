import pytest

from svmcli.errors import SvmError
from svmcli.metrics import parse_requirement


@pytest.mark.parametrize(
    ("text", "value", "passes"),
    [
        ("roc_auc>=0.9", 0.9, True),
        ("roc_auc>0.9", 0.9, False),
        (" RMSE <= 1e-1 ", 0.2, False),
        ("r2>-.5", 0, True),
        ("error<=0.3", 0.1 + 0.2, True),
        ("error<0.3", 0.29, True),
        ("error<1", float("nan"), False),
    ],
)
def test_judgement(text, value, passes):
    assert (parse_requirement(text).failure(value) is None) == passes


def test_a_near_miss_is_shown_with_enough_digits():
    assert (
        parse_requirement("f1>=0.9").failure(0.89999999) == "f1>=0.9 is not met: f1 is 0.89999999"
    )


@pytest.mark.parametrize("text", ["roc_auc", "f1=0.9", "f1=>0.9", "f1>nan", "f1>90%", "0.9<f1", ""])
def test_unreadable_requirement_shows_the_form(text):
    with pytest.raises(SvmError, match=r"in quotes: 'roc_auc>=0\.9'"):
        parse_requirement(text)


def test_metric_must_suit_the_task():
    with pytest.raises(SvmError, match="metric for regression"):
        parse_requirement("rmse<1", "classification")
