"""The feature matrix of a linear or approximate problem, kept on the GPU.

Newton's method then needs no transfer but of vectors, and of its small Hessian.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from svmcli.kernels import card
from svmcli.kernels.gpu import GpuOperator
from svmcli.kernels.operator import KernelOperator
from svmcli.runtime.deadline import check_deadline
from svmcli.solver.features import FeatureMap, LinearFeatures, NystromFeatures

Array = np.ndarray


def on_gpu(features: FeatureMap, operator: KernelOperator) -> FeatureMap:
    """Return the same features on the card, if the operator is there and they gain and fit."""
    if not isinstance(operator, GpuOperator):
        return features
    xp, _ = card.find_gpu()
    if xp is None or len(operator) * features.width**2 < card.MIN_CALL_WORK:
        return features
    with card.LOCK, suppress(MemoryError):
        if isinstance(features, LinearFeatures):
            F = xp.asarray(np.ascontiguousarray(features.X, np.float64))
        else:
            assert isinstance(features, NystromFeatures)
            F = _nystrom_matrix(xp, features, operator)
        return GpuFeatures(xp, F, features)
    return features


def _nystrom_matrix(xp: Any, features: NystromFeatures, operator: GpuOperator) -> Any:
    landmarks = features.landmarks
    assert isinstance(landmarks.operator, GpuOperator)
    whitening = xp.asarray(landmarks.whitening)
    F = xp.zeros((len(operator), features.width))
    every = np.arange(len(operator))
    for part, values in operator.card_blocks(xp, every, landmarks.operator, card.MAX_BLOCK_VALUES):
        F[part] = values @ whitening
    return F


class GpuFeatures(FeatureMap):
    """Features F on the card. A product for which its memory does not suffice runs on the host.

    host: the same features on the host or, with `variables`, those that these are taken from.
    """

    def __init__(self, xp: Any, F: Any, host: FeatureMap, variables: Array | None = None) -> None:
        self.width = host.width
        self.control = host.control
        self._xp = xp
        self._F = F
        self._source = host
        self._variables = variables

    @cached_property
    def _host(self) -> FeatureMap:
        return self._source if self._variables is None else self._source.take(self._variables)

    def _compute(self, on_card: Callable[[Any], Any], on_host: Callable[[], Array]) -> Array:
        with card.LOCK, suppress(MemoryError):
            return self._xp.asnumpy(on_card(self._xp))
        return on_host()

    def times(self, w: Array) -> Array:
        return self._compute(lambda xp: self._F @ xp.asarray(w), lambda: self._host.times(w))

    def transpose_times(self, b: Array) -> Array:
        return self._compute(
            lambda xp: xp.asarray(b) @ self._F, lambda: self._host.transpose_times(b)
        )

    def rows(self, variables: Array) -> Array:
        return self._compute(
            lambda xp: self._F[xp.asarray(variables)], lambda: self._host.rows(variables)
        )

    def take(self, variables: Array) -> FeatureMap:
        in_source = variables if self._variables is None else self._variables[variables]
        with card.LOCK, suppress(MemoryError):
            F = self._F[self._xp.asarray(variables)]
            return GpuFeatures(self._xp, F, self._source, in_source)
        return self._source.take(in_source)

    def add_outer_products(
        self, total: Array, variables: Array, weights: Array, group: Array
    ) -> None:
        if not len(variables):
            return
        members = (group[:, None] == (0, 1)).astype(float)
        step = max(1, card.MAX_BLOCK_VALUES // len(total))

        def on_card(xp: Any) -> Any:
            sums = xp.zeros(total.shape)
            for start in range(0, len(variables), step):
                check_deadline(self.control)
                part = slice(start, start + step)
                own = self._F[xp.asarray(variables[part])]
                rows = xp.concatenate([own, xp.asarray(members[part])], axis=1)
                sums += (rows * xp.asarray(weights[part, None])).T @ rows
            return sums

        def on_host() -> Array:
            sums = np.zeros(total.shape)
            self._host.add_outer_products(sums, variables, weights, group)
            return sums

        total += self._compute(on_card, on_host)
