"""Whether a count is more than chance explains. Both tests use Chernoff's bound, at one significance level."""

import math

# A table has many columns and a feed many days, and each is tested.
_SIGNIFICANCE = 0.001


def is_beyond_chance(count: int, total: int, usual: float) -> bool:
    """Whether `count` out of `total` is significantly above the `usual` share.

    With millions of rows any difference is significant, so the count is tested against a share with some room: half
    as much again as `usual`, or half of the way to 1 if that is less.
    """
    share = count / max(total, 1)
    allowed = usual + min(usual, 1 - usual) / 2
    if share <= allowed:
        return False
    if allowed == 0:
        return True
    divergence = share * math.log(share / allowed)  # Kullback-Leibler's, between the two shares.
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - allowed))
    return math.exp(-total * divergence) < _SIGNIFICANCE


def is_fewer_than_chance(count: int, mean: float) -> bool:
    """Whether a positive `count` is significantly below a Poisson distribution's `mean`."""
    if count >= mean:
        return False
    divergence = mean - count + count * math.log(count / mean)
    return math.exp(-divergence) < _SIGNIFICANCE
