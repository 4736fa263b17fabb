"""Simulated dishwashers, washing machines and dryers."""

from collections.abc import Callable, Iterator

from wattshed.models.simulator.spells import DAYTIME, EVENINGS, Household, Spell, Stage

Program = Callable[[], Iterator[Stage]]


def _dishwasher_program(home: Household, pump_w: float, heater_w: float) -> list[Stage]:
    def washing(minutes: float) -> list[Stage]:
        return [(minutes, pump_w), (home.pick((0.7, 3)), home.pick((8, 60)))]

    stages = [(home.pick((0.5, 2)), home.pick((10, 50)))]
    for _ in range(home.rng.integers(3 if home.american else 2)):
        stages += washing(home.pick((3, 10), (4, 16)))
    stages += [(home.pick((0.5, 6)), pump_w), (home.pick((8, 26), (8, 22)), pump_w + heater_w)]
    if home.chance(0.2, 0.35):
        stages += [(home.pick((3, 15)), pump_w), (home.pick((1.5, 8)), pump_w + heater_w)]
    stages += washing(home.pick((0.5, 20), (8, 60)))
    for _ in range(home.rng.integers(3)):
        stages += washing(home.pick((3, 10)))
    stages += [(home.pick((0.5, 4)), pump_w), (home.pick((6, 24), (8, 22)), pump_w + heater_w)]
    stages += washing(home.pick((0.5, 8)))
    if home.chance(0.7, 0.05):  # heated drying
        drying_w = heater_w * (1 if home.chance(0.6) else home.pick((0.5, 1)))
        pulses = home.cycling(home.pick((5, 20)), (home.pick((1, 4)), drying_w), (2, 5))
        stages += [(home.pick((5, 25)), drying_w), *(pulses if home.chance(0.4) else [])]
    return [*stages, (home.pick((3, 40)), home.pick((1, 25)))]


def dishwasher(home: Household) -> Iterator[Spell]:
    ratings_w = home.pick((70, 330), (25, 150)), home.pick((600, 1300), (1600, 2350))
    usual, other = (_dishwasher_program(home, *ratings_w) for _ in range(2))

    def program() -> Iterator[Stage]:
        for length, watts in usual if home.chance(0.75) else other:
            yield home.about(length, 0.1), home.about(watts, 0.015)

    return home.runs(home.uses(home.pick((0.25, 1.1)), EVENINGS), program)


def _top_loader(home: Household) -> Program:
    motor_w, rough = home.pick((330, 950)), home.pick((0.03, 0.15))
    rinses, turn = 1 + home.chance(0.35), home.pick((0.1, 2))

    def program() -> Iterator[Stage]:
        for agitating in ((7, 18), *[(2, 7)] * rinses):
            yield home.pick((2, 7)), 12
            yield from home.restless(home.pick(agitating), motor_w, rough, 1)
            yield home.about(turn), 12
            yield 1, motor_w * 1.2
            yield from home.restless(home.pick((3, 8)), motor_w * 0.85, rough, 1)

    return program


def _front_loader(home: Household) -> Program:
    drum_w, spin_w = home.pick((55, 260)), home.pick((250, 650))
    heater_w, rough = home.pick((800, 1200), (1700, 2300)), home.pick((0.15, 0.55))
    heats = 0.12 if home.american else 0.93

    def program() -> Iterator[Stage]:
        yield from home.restless(home.pick((2, 10)), drum_w * 0.7, rough, 0.7)
        if home.chance(heats):
            yield from home.restless(home.pick((4, 28)), heater_w + drum_w, 0.025, 0.7)
            for _ in range(home.rng.geometric(0.55) - 1):
                yield from home.restless(home.pick((2, 12)), drum_w, rough, 0.7)
                yield home.pick((0.7, 4)), heater_w + drum_w
        yield from home.restless(home.pick((8, 25), (10, 70)), drum_w, rough, 0.7)
        for _ in range(home.rng.integers(1, 4)):
            yield from home.restless(home.pick((1, 4)), spin_w * 0.7, 0.25, 0.7)
            yield home.pick((0.5, 3)), 25
            yield from home.restless(home.pick((3, 10)), drum_w, rough, 0.7)
        for share in (0.5, 0.8, 1):
            yield from home.restless(home.pick((1, 5)), spin_w * share, 0.12, 0.7)
        yield home.pick((0.5, 4)), drum_w * 0.4

    return program


def _dryer(home: Household) -> Program:
    motor_w, heater_w = home.pick((190, 420), (100, 250)), home.pick((3800, 5800), (1700, 2700))
    on, off = home.pick((0.6, 5), (1.5, 10)), home.pick((0.6, 4))
    warming = home.pick((1.5, 20), (8, 45))
    if home.chance(0.15, 0):  # gas, with a glowing igniter
        heater_w, on, off, warming = home.pick((250, 450)), 0.5, home.pick((3, 9)), 0.5

    def heated() -> Iterator[Stage]:
        yield home.about(warming, 0.4), heater_w + motor_w
        yield from home.cycling(home.pick((15, 75)), (on, heater_w + motor_w), (off, motor_w))
        yield home.pick((2, 10)), motor_w

    def heat_pump() -> Iterator[Stage]:
        minutes = home.pick((70, 170))
        for share in (0.7, 0.82, 0.9, 0.96, 1, 1):
            yield from home.restless(minutes / 6, heater_w * 0.3 * share, 0.04, 2)

    return heat_pump if home.chance(0, 0.3) else heated


def washer(home: Household) -> Iterator[Spell]:
    """The washing machine and the dryer."""
    starts = home.uses(home.pick((0.15, 0.6), (0.25, 0.9)), DAYTIME)
    starts = sorted(starts + [at + home.pick((45, 150)) for at in starts if home.chance(0.35)])
    machine = _top_loader if home.chance(0.55, 0) else _front_loader
    yield from home.runs(starts, machine(home))
    if home.chance(0.9, 0.3):
        washed = [at + home.pick((40, 100), (80, 200)) for at in starts if home.chance(0.9, 0.6)]
        yield from home.runs(sorted(washed), _dryer(home))
