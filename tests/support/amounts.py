"""Random counts, costs and claims."""


def draw(mean, power, rng, dispersion=1.0):
    """Return Tweedie amounts: for a power below 2, sums of a Poisson number of gamma claims."""
    if power == 1:
        return dispersion * rng.poisson(mean / dispersion)
    if power == 2:
        return rng.gamma(1 / dispersion, mean * dispersion)
    claims = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * mean ** (power - 1)
    return rng.gamma(claims * (2 - power) / (power - 1), scale)
