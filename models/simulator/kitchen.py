"""Simulated fridges and cooking. Each load draws its ratings once, then yields its spells."""

from collections.abc import Iterator

from wattshed.models.simulator.spells import ANY_TIME, MEALS, Household, Spell, Stage


def _compressor(home: Household) -> Iterator[Spell]:
    rng, watts = home.rng, home.pick((85, 250), (50, 150))
    on, off = home.pick((9, 45), (10, 50)), home.pick((14, 75), (18, 100))
    if home.chance(0.07, 0.15):  # an inverter runs slowly and long
        watts, on = watts * 0.5, on * 3
    defrost_w = home.pick((280, 600), (120, 300)) * home.chance(0.85, 0.45)
    between_defrosts, defrost_minutes = home.pick((500, 2400)), home.pick((7, 25))
    surge, sag, unsteady = home.pick((0.2, 7)), home.pick((0.03, 0.25)), home.pick((0.03, 0.3))
    minute, defrost_at = -rng.uniform(0, on + off), rng.uniform(0, between_defrosts)
    while minute < home.minutes:
        length = home.about(on, unsteady) * (rng.uniform(1.3, 3) if home.chance(0.06) else 1)
        if defrost_w and minute > defrost_at:
            yield minute, (heating := home.about(defrost_minutes)), defrost_w
            minute, length = minute + heating + rng.uniform(0, 9), length * rng.uniform(1.3, 3)
            defrost_at = minute + home.about(between_defrosts)
        level_w = home.about(watts, 0.02)
        yield minute, length, level_w
        yield minute, 0.03, level_w * surge * rng.random()
        for share in (0.08, 0.2, 0.4, 0.7):  # the draw sags as the coils cool
            yield minute, length * share, level_w * sag / 4
        minute += length + home.about(off, unsteady)


def fridge(home: Household) -> Iterator[Spell]:
    """Fridges and freezers."""
    for _ in range(1 + home.chance(0.15, 0.4)):
        yield from _compressor(home)
    yield from home.switched(home.pick((20, 80), (2, 20)), (0.1, 0.8), 10, MEALS)


def microwave(home: Household) -> Iterator[Spell]:
    watts, usual = home.pick((1050, 1950), (950, 1600)), home.pick((0.6, 3))
    sag = home.pick((0.02, 0.12))

    def program() -> Iterator[Stage]:
        setting = home.rng.uniform(0.3, 0.8) if home.chance(0.07) else 1
        for _ in range(home.rng.geometric(0.72)):
            length = min(home.about(usual / setting, 0.8), 16)
            level_w = home.about(watts, 0.02) * setting
            for part in range(4):  # the draw sags as the magnetron warms
                yield length / 4, level_w * (1 - sag * min(length / 8, 1) * part / 3)
            yield home.pick((0.1, 4)), 0

    return home.runs(home.uses(home.pick((1, 6), (0.3, 2.5)), MEALS), program)


def kettle(home: Household) -> Iterator[Spell]:
    watts = home.pick((1100, 1500), (2000, 3100))
    usual = home.pick((250_000, 550_000)) / watts / 60
    starts = home.uses(home.pick((0.5, 3), (1.5, 9)), ANY_TIME)
    return home.runs(starts, lambda: [(home.about(usual, 0.4), watts)])


def oven(home: Household) -> Iterator[Spell]:
    """The oven and the hob."""
    watts, period = home.pick((2200, 4300), (1600, 3300)), home.pick((1.5, 9))
    fan_w = home.pick((10, 90))

    def baking() -> Iterator[Stage]:
        duty = home.rng.uniform(0.2, 0.55)
        yield home.pick((5, 16)), watts
        yield from home.cycling(
            home.pick((10, 100)), (period * duty, watts), (period * (1 - duty), fan_w)
        )

    yield from home.runs(home.uses(home.pick((0.1, 0.9)), MEALS), baking)
    pulse = home.pick((0.4, 2.5))

    def simmering() -> Iterator[Stage]:
        ring_w, duty = home.pick((800, 2500)), home.rng.uniform(0.15, 0.75)
        yield home.pick((0.5, 9)), ring_w
        yield from home.cycling(home.pick((3, 35)), (pulse * duty, ring_w), (pulse * (1 - duty), 0))

    meals = home.uses(home.pick((0.3, 2)) * home.chance(0.8, 0.65), MEALS)
    yield from home.runs(meals, simmering)
    yield from home.runs([at + home.pick((1, 20)) for at in meals if home.chance(0.4)], simmering)
