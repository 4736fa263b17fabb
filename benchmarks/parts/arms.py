"""Wattshed's arms on REDD. All but the pooled one are real studies, run by `wattshed simulate`."""

from pathlib import Path

import numpy as np

from parts.real_homes import (
    LEFT_OUT,
    OTHERS_TRAIN,
    OWN,
    REFIT,
    UNSEEN,
    Method,
    RealHomes,
    estimator_of,
    redd_files,
)
from parts.running import public_data, simulate
from wattshed.datasites.results import model_for
from wattshed.lab.layout import Simulation
from wattshed.models.disaggregation.disaggregator import SHARED, Disaggregator
from wattshed.models.disaggregation.examples import Examples, Series
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.disaggregation.starting import starting_weights
from wattshed.models.model_file import ModelFile
from wattshed.models.schedule import falling_rates
from wattshed.protocol.plan import DisaggregationPlan

LOCAL, POOLED, FEDERATED = "local", "pooled", "federated"
FINE_TUNED, KEPT = "federated, fine-tuned", "kept by validation"


def model_in(folder: Path) -> Disaggregator:
    path = model_for(folder, folder, "disaggregate")
    return Disaggregator.from_stored(ModelFile.load(path, "disaggregate").models[0])


def _pooled(plan: DisaggregationPlan, homes: list[Series]) -> Disaggregator:
    """As many steps as all the homes take together in the study."""
    count = len(plan.data.appliances)
    recipes = [
        Disaggregation(plan, Series(home.load_w, home.appliance_w[:, :count], home.date), 0)
        for home in homes
    ]
    fields = (vars(recipe.examples).values() for recipe in recipes)
    examples = Examples(*map(np.concat, zip(*fields, strict=True)))
    steps = plan.training.rounds * plan.training.local_steps * len(homes)
    rates = falling_rates(plan.training.learning_rate, steps)
    return Disaggregator.shared(
        plan, recipes[0].trained(starting_weights(plan), examples, rates, 1, to_share=True)[0]
    )


def own_home_arms(
    homes: RealHomes, out: Path, seed: int, *, pooled: bool, **shares: float
) -> dict[str, Method]:
    data = {"interval_s": homes.interval_s} | shares
    simulate("redd", public_data("redd"), out, data=data, training={"seed": seed})
    simulation = Simulation(out)
    plan = simulation.study().submission().plan
    owned = [model_in(site.folder) for site in simulation.sites()]

    def variant(name: str) -> Method:
        models = [
            Disaggregator.shared(plan, one.variants.get(name, one.variants[SHARED]))
            for one in owned
        ]
        return {OWN: [*map(estimator_of, models)]}

    def for_all(model: Disaggregator) -> Method:
        return {OWN: [estimator_of(model)] * len(owned), REFIT: [estimator_of(model)]}

    return (
        {LOCAL: variant("local")}
        | ({POOLED: for_all(_pooled(plan, homes.redd))} if pooled else {})
        | {FEDERATED: for_all(model_in(simulation.study_folder)), FINE_TUNED: variant("fine_tuned")}
        | {KEPT: {OWN: [*map(estimator_of, owned)]}}
    )


def unseen_arm(homes: RealHomes, scratch: Path, seed: int) -> Method:
    """Each left-out home gets the shared model of a study on the other five."""
    estimators = []
    for place in LEFT_OUT:
        (others := scratch / f"without-{place + 1}").mkdir(exist_ok=True)
        for number, path in enumerate(redd_files()):
            if number != place and not (others / path.name).exists():
                (others / path.name).symlink_to(path.resolve())
        out = scratch / f"unseen-{homes.interval_s}-{seed}-{place + 1}"
        data = {"interval_s": homes.interval_s, "test_share": OTHERS_TRAIN.test_share}
        simulate("redd", others, out, data=data, training={"seed": seed, "fine_tune_steps": 0})
        estimators.append(estimator_of(model_in(Simulation(out).study_folder)))
    return {UNSEEN: estimators}
