"""Turn the content of an older model file into that of the current format."""

from typing import Any

import numpy as np

from svmcli.dataset.hashing import MAX_DIGITS
from svmcli.files.outputs import is_stream

# The fields of steps that formats 1 and 2 hold under another key.
_RENAMED_KEYS = {"centre": "center", "rows": "n_rows"}
# What a missing nu stands for in a novelty detector of format 1.
_NOVELTY_NU = 0.5


def upgraded(content: dict[str, Any], file_format: int) -> dict[str, Any]:
    """Return the content in the current format. A key that it still lacks has a default."""
    if file_format == 1:
        content = _from_format_1(content)
    return _from_format_2(content) if file_format <= 2 else content


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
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
    holdout = content["metadata"]["holdout"]
    holdout = holdout and {**holdout, "output": holdout}
    metadata = {**content["metadata"], "cells": cells, "profile": profile, "holdout": holdout}
    recipes = [{**each, "steps": [*map(_step, each["steps"])]} for each in content["recipes"]]
    return {**content, "metadata": metadata, "recipes": recipes}


def _step(step: dict[str, Any]) -> dict[str, Any]:
    return {_RENAMED_KEYS.get(key, key): value for key, value in step.items()}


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


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Return format 2's content for that of releases 0.1 and 0.2, whose models had one SVM."""
    record = content["record"]
    svm = content["machine"]
    if svm["spec"]["task"] == "novelty" and svm["spec"]["nu"] is None:
        svm = {**svm, "spec": {**svm["spec"], "nu": _NOVELTY_NU}}
    rule = content["rule"]
    conformal = rule["conformal"]  # It has one list of scores for all the classes.
    conformal = conformal and {"class_counts": [len(conformal["scores"])], **conformal}
    scaling = {"center": content["centre"], "scale": content["scale"]}
    return {
        **content,
        "formats": _formats(content),
        "recipes": [content["recipe"]],
        "members": [{"recipe": 0, "svm": svm, "scaling": scaling, "weight": 1.0}],
        "postprocessor": {**rule, "conformal": conformal},
        "metadata": {
            **record,
            "known_rows": _known_rows(content),
            "holdout": record["holdout"] and {**record["holdout"], **record["holdout"]["forecast"]},
            "profile": None,
            "data_file": _data_file(record["config"].get("data")),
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


def _data_file(given: str | None) -> dict[str, Any] | None:
    """Format 1 knew the path only as it was given, which is mostly from the model's folder."""
    if given is None or given == "/dev/stdin" or is_stream(given):
        return None
    return {"given": given, "path": given}


def _formats(content: dict[str, Any]) -> dict[str, Any]:
    """Mark the columns whose bytes were learned as `b'north'`, so that they are still read so."""
    formats = dict(content["formats"])
    for sample in content["record"]["samples"].values():
        for name, column in sample["frame"]["others"].items():
            levels = column.get("levels")
            if name in formats and levels and all(text.startswith(("b'", 'b"')) for text in levels):
                formats[name] = {**formats[name], "bytes_literals": True}
    return formats
