"""The exit statuses for a model that fails a requirement or did not converge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from click.exceptions import Exit

from svmcli.cli import console
from svmcli.settings.scoring import RequirementError

FAILED_REQUIREMENT = 3
NOT_CONVERGED = 4


@contextmanager
def judged(show: Callable[[RequirementError], None] | None = None) -> Iterator[None]:
    """Turn a failed `--require` into status 3. `show` prints what was judged."""
    try:
        yield
    except RequirementError as error:
        if show:
            show(error)
        console.error(f"{error}; no model was written" if show else str(error))
        raise Exit(FAILED_REQUIREMENT) from None


def exit_unless(converged: bool, path: str) -> None:
    """End with status 4 unless the model that was written to `path` converged."""
    if not converged:
        console.error(
            f"{path} was written, but the solver did not converge; "
            "allow more time, lower --cost, or scale the predictors"
        )
        raise Exit(NOT_CONVERGED)
