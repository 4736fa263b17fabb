"""Simulated lights, and the many loads that have no name of their own.

The latter matter most: a model that has never met a toaster takes it for a microwave.
"""

from collections.abc import Iterator

from wattshed.models.simulator.spells import (
    ANY_TIME,
    DAYTIME,
    EVENINGS,
    MEALS,
    MORNINGS,
    Household,
    Range,
    Spell,
    Stage,
)


def lights(home: Household) -> Iterator[Spell]:
    bulb_w = home.pick((6, 16)) if home.chance(0.2, 0.5) else home.pick((30, 130), (20, 60))
    for _ in range(home.rng.integers(4, 13)):
        watts, longest = bulb_w * home.pick((0.5, 4.5)), home.pick((20, 500))
        times = EVENINGS if home.chance(0.7) else ANY_TIME
        yield from home.switched(watts, (longest / 15, longest), home.pick((0.5, 3.5)), times)
    if home.chance(0.55, 0.25):  # left on
        yield 0, home.minutes, home.pick((5, 130), (3, 30))
    if home.chance(0.3):
        yield from home.switched(bulb_w * home.pick((0.5, 2)), (400, 1200), 0.7, EVENINGS)


def _screen(home: Household) -> Iterator[Spell]:
    watts, spread, hold = home.pick((25, 260)), home.pick((0.02, 0.25)), home.pick((1.5, 10))
    starts = home.uses(home.pick((0.4, 2)), EVENINGS if home.chance(0.6) else ANY_TIME)
    return home.runs(starts, lambda: home.restless(home.pick((20, 400)), watts, spread, hold))


def _pulsing(home: Household) -> Iterator[Spell]:
    """An iron, a coffee maker, a fryer or a fan heater."""
    watts, period = home.pick((500, 1500), (700, 2500)), home.pick((0.7, 6))
    duty, first, rest = home.rng.uniform(0.08, 0.6), home.pick((1, 8)), home.pick((8, 60))

    def program() -> Iterator[Stage]:
        yield home.about(first, 0.3), watts
        yield from home.cycling(
            home.about(rest, 0.5), (period * duty, watts), (period * (1 - duty), 0)
        )

    return home.runs(home.uses(home.pick((0.1, 1))), program)


def _motor(home: Household) -> Iterator[Spell]:
    """A furnace's fan, a boiler's pump, a well's or a dehumidifier: cycles for hours on end."""
    watts, lead = home.pick((250, 1000), (50, 400)), home.pick((0.1, 2))
    on, off, hours = home.pick((2, 25)), home.pick((3, 50)), home.pick((0.7, 16))
    unsteady = home.pick((0.05, 0.7))

    def program() -> Iterator[Stage]:
        for length, level_w in home.cycling(60 * home.about(hours, 0.4), (on, watts), (off, 0)):
            yield from ((lead, level_w * 0.35), (home.about(length, unsteady), level_w))

    return home.runs(home.uses(home.pick((0.4, 2)), MORNINGS), program)


def _by_hand(home: Household, watts: float, minutes: Range, starts: list[float]) -> Iterator[Spell]:
    """Used again and again, and not always at full power."""
    usual, once_only = home.pick(minutes), home.rng.uniform(0.45, 0.95)
    low = home.pick((0.45, 1)) if home.chance(0.4) else 1

    def program() -> Iterator[Stage]:
        for _ in range(home.rng.geometric(once_only)):
            length = min(home.about(usual, 0.5), 1.5 * minutes[1])
            yield length, watts * (low if home.chance(0.3) else 1)
            yield length * home.pick((0.05, 2)), 0

    return home.runs(starts, program)


def _machine(home: Household) -> Iterator[Spell]:
    """Anything else: a few stages of any size."""
    watts, minutes = home.pick((60, 3500)), home.pick((1, 60))
    stages = [
        (home.about(minutes, 0.8), watts * home.rng.choice([0, 0.3, 1, 1]) * home.pick((0.7, 1)))
        for _ in range(home.rng.integers(1, 5))
    ]
    spread, hold = home.pick((0.005, 0.3)), max(minutes / 8, 1)

    def program() -> Iterator[Stage]:
        for length, level_w in stages:
            yield from home.restless(home.about(length, 0.4), level_w + 1, spread, hold)

    return home.runs(home.uses(home.pick((0.1, 1.2))), program)


def sockets(home: Household) -> Iterator[Spell]:
    yield 0, home.minutes, home.pick((25, 450), (20, 250))
    for load, most in ((_screen, 4), (_pulsing, 2), (_machine, 3)):
        for _ in range(home.rng.integers(most + 1)):
            yield from load(home)
    if home.chance(0.45):
        yield from _motor(home)
    for owned, watts, minutes, per_day, times in (
        (0.85, home.pick((700, 1500), (700, 1800)), (1.5, 4), (0.3, 2), MEALS),  # toaster
        (0.45, home.pick((600, 1700), (800, 2000)), (0.7, 9), (0.3, 2), MEALS),  # coffee, grill
        (0.6, home.pick((900, 1800), (1000, 2200)), (1.5, 8), (0.2, 1), MORNINGS),  # hair dryer
        (0.7, home.pick((500, 1900)), (2, 15), (0.1, 0.5), DAYTIME),  # vacuum cleaner
        (0.7, home.pick((150, 900)), (0.1, 1.5), (0.5, 5), ANY_TIME),  # blender, garage door
        (0.7, home.pick((20, 200)), (3, 60), (0.5, 3), MEALS),  # extractor fan
        (0.3, home.pick((500, 1500), (800, 2500)), (8, 120), (0.2, 1), ANY_TIME),  # heater
    ):
        if home.chance(owned):
            yield from _by_hand(home, watts, minutes, home.uses(home.pick(per_day), times))
    if home.chance(0.06):  # a pool's pump
        yield from home.switched(home.pick((500, 1800)), (200, 500), 0.85, DAYTIME)
