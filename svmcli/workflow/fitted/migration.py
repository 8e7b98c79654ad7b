"""Turn the content of a format 1 model file into that of the current format."""

from typing import Any

from svmcli.files.atomic import is_stream
from svmcli.workflow.data.hashing import KnownRows


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Return format 2's content for that of releases 0.1 and 0.2, whose models had one SVM.

    The target, roles, recipe, SVM, calibration and conformal scores read their own older states.
    """
    record = content["record"]
    # Release 0.1 saved no hashes of rounded rows.
    known_rows = KnownRows.from_format_1(record["hashes"], content.get("rounded_hashes"))
    scaling = {
        "center": content["centre"],
        "scale": content["scale"],
        "transform": "none",
        "shift": 0.0,
    }
    return {
        "svmcli": content["svmcli"],
        "target": content["target"],
        "roles": content["roles"],
        "formats": _formats(content),
        "recipes": [content["recipe"]],
        "members": [{"recipe": 0, "svm": content["machine"], "scaling": scaling, "weight": 1.0}],
        "postprocessor": content["rule"],
        "metadata": {
            "config": record["config"],
            "figures": record["figures"],
            "support_rows": record["support_rows"],
            "known_rows": known_rows.state(),
            "prior": record["prior"],
            "weights": record["weights"],
            "holdout": record["holdout"] and _holdout(record["holdout"]),
            "tuning": record["tuning"],
            "search": record["search"],
            "profile": None,
            "data_file": _data_file(record["config"].get("data")),
            "samples": record["samples"],
        },
    }


def _holdout(holdout: dict[str, Any]) -> dict[str, Any]:
    output = holdout["forecast"]
    return {
        "rows": holdout["rows"],
        "hashes": holdout["hashes"],
        "truth": holdout["truth"],
        "groups": None,
        "decision": output["decision"],
        "predicted": output["predicted"],
        "probabilities": output["probabilities"],
        "scores": None,
    }


def _data_file(given: str | None) -> dict[str, Any] | None:
    """Format 1 knew the path only as it was given, which is mostly from the model's folder."""
    if given is None or given == "/dev/stdin" or is_stream(given):
        return None
    return {"given": given, "path": given, "size": None, "crc32": None}


def _formats(content: dict[str, Any]) -> dict[str, Any]:
    """Mark the columns whose bytes were learned as `b'north'`, so that they are still read so."""
    formats = dict(content["formats"])
    for sample in content["record"]["samples"].values():
        for name, column in sample["frame"]["others"].items():
            levels = column.get("levels")
            if name in formats and levels and all(text.startswith(("b'", 'b"')) for text in levels):
                formats[name] = {**formats[name], "bytes_literals": True}
    return formats
