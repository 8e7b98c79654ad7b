"""Turn the content of an older model file into that of the current format."""

from typing import Any

import numpy as np

from svmcli.dataset.hashing import MAX_DIGITS
from svmcli.files.outputs import is_stream


def from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Return format 3's content for that of release 0.3, which recorded no counts of cells."""
    names = list(content["formats"])
    cells = {
        "column": names,
        "type": [content["formats"][name]["kind"] for name in names],
        "missing": [None] * len(names),
        "distinct": [None] * len(names),
    }
    profile = content["metadata"]["profile"]
    profile = profile and _profile(profile, content["roles"])
    metadata = {**content["metadata"], "cells": cells, "warnings": [], "profile": profile}
    return {**content, "metadata": metadata}


def _profile(profile: dict[str, Any], roles: dict[str, Any]) -> dict[str, Any]:
    """Drop the summaries of the copies that `drop_wild` made, and give a lone text its domain."""
    predictors = set(roles["predictors"])
    kept = [place for place, name in enumerate(profile["names"]) if name in predictors]
    is_one_text = len(predictors) == 1 and bool(roles["text"] or roles["smiles"])
    domain = profile["domain"]
    numbers = dict(zip(("missing", "low", "high"), profile["columns"][:, kept], strict=True))
    numbers |= {key: profile[key][kept] for key in ("means", "at_most")}
    return {
        "n_independent": profile["rows"],
        "numbers": {**numbers, "names": [profile["names"][place] for place in kept]},
        "categories": {summary["name"]: summary for summary in profile["categories"]},
        "max_excess": profile["max_excess"],
        "domain": None if is_one_text else domain,
        "text_domains": {roles["predictors"][0]: domain} if is_one_text and domain else {},
    }


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Return format 2's content for that of releases 0.1 and 0.2, whose models had one SVM.

    The target, roles, recipe, SVM, calibration and conformal scores read their own older states.
    """
    record = content["record"]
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
            "known_rows": _known_rows(content),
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


def _known_rows(content: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 saved only hashes of the exact numbers, and neither release saved coarse ones."""
    rounded = content.get("rounded_hashes") is not None
    hashes = content["rounded_hashes"] if rounded else content["record"]["hashes"]
    return {
        "hashes": hashes,
        "chance_repeats": 2 * len(np.unique(hashes)) < len(hashes),
        "rounded": rounded,
        "coarse_hashes": np.empty((2, 0), np.uint64),
        "bins": None,
        "digits": MAX_DIGITS,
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
