"""Classification losses. Classes lie along axis 1."""

from __future__ import annotations

from workbench.ops.machinery import Cost, Family, NodeShapes, operators_of
from workbench.ops.machinery.namespace import Array, Namespace, in_float32
from workbench.ops.routines import require_choice, require_rank, require_shape
from workbench.ops.softmax import log_softmax

op = operators_of(Family.REDUCTION)


def likelihood_cost(node: NodeShapes) -> Cost:
    """3 per target"""
    return Cost(other=3 * node.input_size(1))


@op("NegativeLogLikelihoodLoss", cost=likelihood_cost)
@in_float32
def negative_log_likelihood_loss(
    xp: Namespace,
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int | None,
    reduction: str,
) -> Array:
    require_choice("reduction", reduction, ("none", "sum", "mean"))
    require_rank(x, 2, "an input", or_more=True)
    require_shape(target, (x.shape[0], *x.shape[2:]), "targets")
    require_shape(weight, x.shape[1:2], "weights")
    counted = xp.ones(target.shape, dtype=bool) if ignore_index is None else target != ignore_index
    classes = xp.checked_indices(target * counted, x.shape[1], 1)
    weights = xp.cast(counted, x.dtype) if weight is None else weight[classes] * counted
    chosen = xp.take_along_axis(x, classes[:, None], axis=1)[:, 0]
    losses = xp.where(counted, -chosen * weights, x.dtype.type(0))
    if reduction == "none":
        return losses
    return xp.asarray(xp.sum(losses) / xp.sum(weights) if reduction == "mean" else xp.sum(losses))


def cross_entropy_cost(node: NodeShapes) -> Cost:
    """5 per score and 3 per label"""
    return Cost(other=5 * node.input_size(0) + likelihood_cost(node).other)


@op("SoftmaxCrossEntropyLoss", cost=cross_entropy_cost)
@in_float32
def softmax_cross_entropy_loss(
    xp: Namespace,
    scores: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None,
    reduction: str,
) -> tuple[Array, Array]:
    require_rank(scores, 2, "scores", or_more=True)
    log_probabilities = log_softmax(xp, scores, axis=1)
    loss = negative_log_likelihood_loss(
        xp, log_probabilities, labels, weights, ignore_index=ignore_index, reduction=reduction
    )
    return loss, log_probabilities
