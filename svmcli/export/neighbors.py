"""The step impute_knn as graph operators.

Distances are summed in the step's own order, so that rows which tie there tie here too.
"""

import numpy as np

from svmcli.export.columns import GraphColumns
from svmcli.export.graph import Tensor, total
from svmcli.steps.impute_knn import ImputeKnn


def impute_knn(step: ImputeKnn, data: GraphColumns) -> None:
    """Fill gaps from the nearest donors, or from all of them if none can be compared."""
    distances = _distances(step, data)
    for name in step.columns:
        place = step.stored.index(name)
        # TopK prefers the first of equal values, and the step prefers the later row.
        donors = np.flatnonzero(~np.isnan(step.donors[place]))[::-1]
        if not len(donors):
            continue
        count = min(step.neighbors, len(donors))
        levels = step.levels[place]
        least, nearest = data.graph.node(
            "TopK", [distances.take(donors), [count]], {"largest": 0}, outputs=2
        )
        comparable = (least < np.inf).cast(float)
        values = step.donors[place, donors]
        n_found = comparable.sum()
        if levels is None:
            mean = (nearest.pick(values) * comparable).sum() / n_found
            fills = (n_found > 0.0).choose(mean, values.mean())
            data.put([name], data.gaps(name).choose(fills, data.block([name])))
        else:
            codes = values.astype(np.int64)
            chosen = nearest.pick(codes[:, None]).op("Equal", np.arange(len(levels))).cast(float)
            votes = (chosen * comparable.op("Unsqueeze", [2])).sum(keepdims=False)
            overall = np.bincount(codes, minlength=len(levels)).astype(float)
            data.fill(name, (n_found > 0.0).choose(votes, overall).argmax().pick(levels))


def _distances(step: ImputeKnn, data: GraphColumns) -> Tensor:
    """Return (rows, donors) Gower distances, infinite where the two have no column in common."""
    ranges = step.ranges()
    zeros = data.gaps(step.columns[0]).cast(float) * np.zeros(step.donors.shape[1])
    terms = [zeros]
    counts = [zeros]
    for place, name in enumerate(step.impute_with):
        levels = step.levels[place]
        if levels is None:
            apart = (data.block([name]) - step.donors[place]).op("Abs") * (1 / ranges[place])
        else:
            codes = data.categories[name].places_in(levels).cast(float) if levels else 0.0
            ours = data.gaps(name).choose(np.nan, codes)
            apart = (ours - step.donors[place]).op("Abs").clip(0.0, 1.0)
        absent = apart.op("IsNaN")
        terms.append(absent.choose(0.0, apart))
        counts.append(absent.choose(0.0, 1.0))
    shared = total(counts)
    return (shared > 0.0).choose(total(terms) / shared, np.inf)
