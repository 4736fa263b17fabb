"""Clustered and adaptive studies, through real datasites."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score
from support import HOURLY_DAYS, Federation, request_at, write_hourly, write_plan

from wattshed.datasites import consent
from wattshed.datasites.disaggregate import disaggregate
from wattshed.datasites.explanation import code_of, explain
from wattshed.datasites.forecast import forecast
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.participation import Participation
from wattshed.datasites.release import released_losses
from wattshed.datasites.results import latest_finished
from wattshed.datasites.runner import Runner
from wattshed.models.model_file import ModelFile
from wattshed.orchestrator import clustering
from wattshed.orchestrator.continuing import continue_study
from wattshed.orchestrator.engine import Engine
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.kmeans import Search, indices_of, lloyd
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import GROUP
from wattshed.protocol.messages import unpack
from wattshed.protocol.plan import read_plan
from wattshed.protocol.tensors import to_bytes

DAYS = {"first_day": "2025-03-03", "first_test_day": "2025-03-17", "last_day": "2025-03-23"}
TWO_KINDS = {"day_1": 12, "day_2": 12, "day_3": 12, "night_1": 2, "night_2": 2, "night_3": 2}
CLUSTERED = {"method": "clustered", "max_clusters": 3}


def study_in(root, peaks=TWO_KINDS, **plan):
    files = [write_hourly(root / "data" / f"{name}.csv", peak) for name, peak in peaks.items()]
    plan = {"task": "forecast", "clustering": CLUSTERED} | plan
    return Federation(root, files=files, **plan).approved()


def groups(membership):
    clusters = set(membership.values())
    return sorted(sorted(site for site in membership if membership[site] == n) for n in clusters)


BY_KIND = groups(TWO_KINDS)


def kept_by(site):
    return latest_finished(site, "forecast")[1]


@pytest.fixture(scope="module")
def clustered(tmp_path_factory):
    f = study_in(tmp_path_factory.mktemp("clustered"), training={"fine_tune_steps": 0})
    f.run()
    return f


def test_each_cluster_trains_a_model_of_its_own_and_its_sites_get_it(clustered):
    results, file = (
        clustered.study.results(),
        ModelFile.load(clustered.study.model_path, "forecast"),
    )
    assert groups(results.clusters) == BY_KIND
    assert [len(one.cluster_losses) for one in results.rounds] == [2, 2]
    assert len({to_bytes(model.tensors) for model in file.models}) == 2
    for site in clustered.sites:
        cluster = results.clusters[site.name]
        (own,) = ModelFile.load(kept_by(site).model_path, "forecast").models
        assert to_bytes(own.tensors) == to_bytes(file.models[cluster].tensors)
        assert file.typical_weeks[cluster].argmax() % 24 == TWO_KINDS[site.name]


@pytest.mark.parametrize(("kind", "peak"), [("day", 12), ("night", 2)])
def test_a_newcomer_picks_its_cluster_on_its_own_machine(clustered, kind, peak):
    f, path = clustered, write_hourly(clustered.root / f"late_{kind}.csv", peak)
    site = f.enrol(path)
    f.approved_by(site)
    results = f.run([Runner(site)])

    assert site.name in results.sites
    assert site.name not in results.clusters
    assert kept_by(site).results().cluster == results.clusters[f"{kind}_1"]
    by_peer = forecast(path, f.root / "sites" / f"{kind}_1", timezone="UTC")
    pd.testing.assert_frame_equal(forecast(site.folder), by_peer)
    pd.testing.assert_frame_equal(forecast(path, f.study.folder, timezone="UTC"), by_peer)


def test_later_readings_do_not_move_a_backtests_choice_of_cluster(clustered, tmp_path):
    paths = write_hourly(tmp_path / "a.csv", 12), tmp_path / "b.csv"
    changed = pd.read_csv(paths[0])
    changed.loc[5 * 24 :, "mains_w"] = changed["mains_w"].shift(14) * 5
    changed.to_csv(paths[1], index=False)
    same, moved = (
        forecast(path, clustered.study.folder, backtest_from="2025-03-07", timezone="UTC")
        for path in paths
    )
    pd.testing.assert_frame_equal(same.iloc[:25], moved.iloc[:25])
    assert (same.iloc[25] != moved.iloc[25]).any()


def test_over_the_relay_it_matches_scikit_learn_and_no_reply_holds_a_curve(tmp_path, monkeypatch):
    peaks = {f"site_{n}": 3 * n for n in range(7)}
    whole = {"method": "clustered", "curve": "whole", "min_sites": 1}
    f = study_in(tmp_path, peaks, data=DAYS | {"validation_share": 0}, clustering=whole)
    pooled = np.array([pd.read_csv(path)["mains_w"][: 14 * 24] for path in f.files])
    pooled = (pooled - pooled.mean(1, keepdims=True)) / pooled.std(1, keepdims=True)
    expected = KMeans(3, init=pooled[:3], n_init=1, tol=0).fit(pooled)
    letters, read = [], Mailbox.unseal
    monkeypatch.setattr(Mailbox, "unseal", lambda *args: letters.append(read(*args)) or letters[-1])

    search = Search(0, 3, np.full(7, -1), centroids=pooled[:3].copy())
    with f.serving():
        curves = clustering.SiteCurves(Engine(f.study))
        lloyd([search], curves, 1)
        ((_, indices),) = indices_of([search], curves, 1)

    np.testing.assert_array_equal(search.labels, expected.labels_)
    np.testing.assert_allclose(search.centroids, expected.cluster_centers_, atol=1e-5)
    scores = davies_bouldin_score, calinski_harabasz_score
    found = indices.davies_bouldin, indices.calinski_harabasz
    assert found == pytest.approx([score(pooled, search.labels) for score in scores], rel=1e-5)
    tensors = [unpack(one)[1] for one in letters if b'"kind":"sums"' in one]
    replies = [one["curves"] for one in tensors if "curves" in one]
    assert len(replies) >= 14
    assert all(
        np.abs(np.corrcoef(one.view(np.int32), pooled)[:3, 3:]).max() < 0.3 for one in replies
    )


def test_adaptive_clusters_follow_a_site_that_changes_and_end_at_its_usual_one(
    tmp_path, monkeypatch
):
    peaks = TWO_KINDS | {"mover": np.where(np.arange(HOURLY_DAYS) < 10, 12, 2)}
    adaptive = {"method": "adaptive", "period": "day", "max_clusters": 3, "passes": 2}
    f = study_in(tmp_path, peaks, data=DAYS | {"validation_share": 0}, clustering=adaptive)
    kinds, answers = [], Exchange.answers
    monkeypatch.setattr(
        Exchange, "answers", lambda self, qs: kinds.append(qs[0].header.kind) or answers(self, qs)
    )
    results = f.run()

    periods = f.study.clusters().periods[2:]  # the first two days only fill the view
    with_day = [one.sites["mover"] == one.sites["day_1"] for one in periods]
    assert with_day == [True] * 8 + [False] * 4
    assert len({one.sites["night_1"] for one in periods}) == 1
    assert results.clusters["mover"] == results.clusters["day_1"] != results.clusters["night_1"]
    assert kinds.count("train") == 2 * 12 == len(released_losses(f.site, request_at(f.site)))
    assert len(kinds) - 2 * 12 < 40, "all periods and every k share each exchange"
    assert "in each day" in explain(f.site, request_at(f.site))["What will leave"]

    late = f.enrol(write_hourly(tmp_path / "late.csv", 2, first_day="2025-06-02"))
    f.approved_by(late)
    assert "late" in f.run([Runner(late)]).sites
    by_study = forecast(tmp_path / "late.csv", f.study.folder, timezone="UTC")
    pd.testing.assert_frame_equal(forecast(late.folder), by_study)


@pytest.mark.parametrize("kind", ["assign", "sums", "spreads", "shapes"])
def test_a_site_that_drops_out_of_clustering_is_matched_afterwards_and_trains(
    tmp_path, monkeypatch, kind
):
    f, answer = study_in(tmp_path, {"gone": 12} | TWO_KINDS), Participation.answer

    def fail_at_one_site(participation, query):
        assert (participation.site.name, query.header.kind) != ("gone", kind)
        return answer(participation, query)

    monkeypatch.setattr(Participation, "answer", fail_at_one_site)
    results = f.run()
    assert groups(results.clusters) == groups({"gone": 12} | TWO_KINDS)
    assert [one.sites_answered for one in results.rounds] == [7, 7]


def test_a_study_stopped_in_clustering_or_between_periods_ends_with_the_same_models(
    tmp_path_factory, monkeypatch
):
    plan = {"data": DAYS, "clustering": {"method": "adaptive", "clusters": 2}}
    unbroken, f = (study_in(tmp_path_factory.mktemp("study"), **plan) for _ in range(2))
    unbroken.run()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(clustering, "lloyd", lambda *_: 1 / 0)
        f.run()
    with pytest.raises(ZeroDivisionError):
        f.run(on_round=lambda _: 1 / 0)
    f.run()
    ends = [ModelFile.load(one.study.model_path, "forecast").models for one in (unbroken, f)]
    assert [to_bytes(one.tensors) for one in ends[0]] == [to_bytes(one.tensors) for one in ends[1]]


@pytest.mark.parametrize(
    ("later_peaks", "quorum", "last_rounds"),
    [((2, 3, 12, 13), 2, [10, 10]), ((2, 3, 4, 11, 12, 13), 6, [11, 11])],
    ids=["too few to split", "one of its quorum revokes"],
)
def test_a_period_that_few_sites_have_neither_ends_other_models_nor_blocks_the_study(
    tmp_path, later_peaks, quorum, last_rounds
):
    days = {"first_day": "2025-03-03", "last_day": "2025-03-30", "first_test_day": "2025-03-30"}
    files = [write_hourly(tmp_path / "data" / f"{n}.csv", peak) for n, peak in TWO_KINDS.items()]
    files += [
        write_hourly(tmp_path / "data" / f"late_{n}.csv", n, "2025-03-10") for n in later_peaks
    ]
    f = Federation(
        tmp_path,
        files=files,
        task="forecast",
        data=days | {"validation_share": 0},
        clustering={"method": "adaptive", "clusters": 2},
        federation={"quorum": quorum},
    ).approved()

    def between(done):
        if quorum == len(later_peaks) and done.number == 1:
            consent.revoke(f.sites[-1], request_at(f.sites[-1]))
            sync_jobs(f.sites[-1])

    results = f.run(on_round=between)
    assert [one.sites_answered for one in results.rounds[-2:]] == last_rounds
    models = ModelFile.load(f.study.model_path, "forecast").models
    assert len({to_bytes(model.tensors) for model in models}) == 2


def test_a_newcomer_with_a_sliver_of_the_studys_days_is_matched_by_all_it_has(tmp_path):
    f = study_in(tmp_path, data=DAYS, training={"fine_tune_steps": 0})
    scores = f.run().scores
    site = f.enrol(path := write_hourly(tmp_path / "late.csv", 2, first_day="2025-03-16"))
    f.approved_by(site)
    assert f.run([Runner(site)]).scores == scores
    assert kept_by(site).results().cluster is None
    by_peer = forecast(path, tmp_path / "sites" / "night_1", timezone="UTC")
    pd.testing.assert_frame_equal(forecast(site.folder), by_peer)


def test_no_later_reading_moves_a_periods_clusters(tmp_path_factory):
    def periods(peak_from_the_ninth_day):
        peaks = {f"site_{n}": np.full(HOURLY_DAYS, 4 * n) for n in range(6)}
        peaks["site_0"][8:] = peak_from_the_ninth_day
        adaptive = {"method": "adaptive", "period": "day", "min_sites": 2, "max_clusters": 3}
        f = study_in(tmp_path_factory.mktemp("study"), peaks, data=DAYS, clustering=adaptive)
        with f.serving():
            return clustering.find_clusters(Engine(f.study), {}).periods

    same, moved = periods(0), periods(12)
    assert same[:8] == moved[:8]
    assert same[8] != moved[8]


@pytest.mark.parametrize(
    ("then", "own_plan", "given", "now"),
    [
        ({"first_day": 3}, False, {"last_day": 20}, (3, 20, None)),
        ({"first_day": 3, "last_day": 9, "first_test_day": 8}, False, {}, (10, 16, None)),
        ({"last_day": 9}, False, {}, (10, None, None)),
        ({"first_day": 3, "last_day": 9, "first_test_day": 8}, True, {"first_day": 4}, (4, 9, 8)),
    ],
)
def test_continuing_never_asks_for_more_days_than_were_meant(
    clustered, tmp_path, then, own_plan, given, now
):
    earlier = Study(shutil.copytree(clustered.study.folder, clustered.root / tmp_path.name))
    days = {key: f"2025-03-{day:02}" for key, day in then.items()}
    plan = write_plan(earlier.plan_path, task="forecast", data=days)
    dates = {key: date(2025, 3, day) for key, day in given.items()}
    study = continue_study(tmp_path / "next", earlier, plan if own_plan else None, **dates)
    data = read_plan(study.plan_path).data
    assert (
        tuple(one and one.day for one in (data.first_day, data.last_day, data.first_test_day))
        == now
    )


def test_too_few_sites_to_split_make_one_cluster_with_no_sum_taken(tmp_path):
    f = study_in(tmp_path, {"a": 12, "b": 2})
    assert f.run().clusters == {"a": 0, "b": 0}
    assert f.study.progress().clustering_steps == 1


def test_a_site_refuses_a_sum_that_would_not_hide_it_or_that_exceeds_the_plan(tmp_path):
    f = study_in(tmp_path, {"a": 12})
    key = f.mask_key
    keys = np.array([key, key[::-1], np.roll(key, 1)])
    sound = {"periods": np.zeros(1), "counts": np.ones(1), "labels": np.zeros(1), GROUP: keys}
    for unsound in (
        {GROUP: keys[:2]},
        {GROUP: keys[[0, 1, 1]]},
        {GROUP: np.roll(keys, 2, axis=1)},
        {"periods": np.ones(1)},
        {"counts": np.full(1, 1e9)},
        {"labels": np.ones(1)},
    ):
        assert f.ask("sums", sound | unsound, round=2)[0].refusal == "outside_plan"
    assert f.ask("sums", sound, round=1001)[0].refusal == "outside_plan"
    assert f.ask("sums", sound, round=2)[1]["curves"].dtype == np.uint32
    consent.revoke(f.site, request_at(f.site))
    assert f.ask("sums", sound, round=3)[0].refusal == "not_approved"


def test_a_basic_study_gets_no_clustering_answers(federation):
    assert federation(homes=1).approved().ask("roll_call", {}, round=1)[0].refusal == "outside_plan"


@pytest.mark.parametrize("method", ["clustered", "adaptive"])
def test_disaggregation_clusters_too_and_a_mains_only_home_is_matched(federation, method):
    settings = {"method": method, "period": "day", "clusters": 2, "min_sites": 2}
    days = {"first_day": "2025-03-03", "last_day": "2025-03-05"}
    f = federation(homes=5, mains_only=1, data=days, clustering=settings).approved()
    results = f.run()
    assert (len(results.clusters), len(results.sites)) == (4, 5)
    assert max(len(one.cluster_losses) for one in results.rounds) == 2
    assert disaggregate(f.files[4], f.study.folder, "UTC").table.notna().all().all()


def test_a_continued_study_starts_from_the_models_and_clusters_under_a_new_approval(tmp_path):
    first_half = {"first_day": "2025-03-03", "last_day": "2025-03-12"}
    f = study_in(tmp_path, data=first_half)
    with pytest.raises(InputError, match="has not finished"):
        continue_study(tmp_path / "next", f.study)
    earlier, models = f.run(), ModelFile.load(f.study.model_path, "forecast").models

    f.study = continue_study(tmp_path / "next", f.study)
    text = f.study.plan_path.read_text()
    f.study.plan_path.write_text(text.replace("[training]", "[training]\nlearning_rate = 1e-30"))
    f.submitted()
    assert "2025-03-13 00:00 to 2025-03-23" in explain(f.site, request_at(f.site))["Which readings"]
    with pytest.raises(InputError, match="approving sites"):
        f.run()
    assert f.approved().run().clusters == earlier.clusters
    later = ModelFile.load(f.study.model_path, "forecast").models
    for then, now in zip(models, later, strict=True):
        np.testing.assert_allclose(now.tensors["output.weight"], then.tensors["output.weight"])

    (tmp_path / "other.toml").write_text(text.replace("[model]", '[model]\nnetwork = "deepar"'))
    with pytest.raises(InputError, match="does not fit"):
        continue_study(tmp_path / "third", f.study, tmp_path / "other.toml")
    assert not (tmp_path / "third").exists()


def test_a_continued_disaggregation_keeps_an_unmetered_appliance_unknown(federation):
    f = federation(data={"appliances": ["fridge", "pool_pump"]}).approved()
    f.run()
    f.study = continue_study(f.root / "next", f.study)
    text = f.study.plan_path.read_text()
    f.study.plan_path.write_text(text.replace("[training]", "[training]\nseed = 5"))
    assert f.approved().run().untrained == ["pool_pump"]


def test_a_newcomer_with_none_of_the_studys_days_gets_the_one_model(tmp_path):
    f = study_in(tmp_path, {"first": 12}, data=DAYS, clustering={"method": "basic"})
    scores = f.run().scores
    site = f.enrol(path := write_hourly(tmp_path / "late.csv", 2, first_day="2025-06-02"))
    f.approved_by(site)
    assert "None for training" in explain(site, request_at(site))["Which readings"]
    assert "class Earlier" in "".join(code_of(request_at(site)).values())
    assert f.run([Runner(site)]).scores == scores
    by_study = forecast(path, f.study.folder, timezone="UTC")
    pd.testing.assert_frame_equal(forecast(site.folder), by_study)


def test_a_continued_study_searches_afresh_if_an_earlier_cluster_has_thinned(tmp_path):
    f = study_in(tmp_path)
    earlier = {"day_1": 0, "day_2": 0, "day_3": 0, "night_1": 1, "gone_1": 1, "gone_2": 1}
    with f.serving():
        assert groups(clustering.find_clusters(Engine(f.study), earlier).final) == BY_KIND


def test_whole_curves_take_in_sites_that_have_a_small_part_of_the_plans_days(tmp_path):
    year = {"first_day": "2025-01-01", "last_day": "2025-12-31"}
    f = study_in(tmp_path, data=year, clustering=CLUSTERED | {"curve": "whole"})
    assert groups(f.run().clusters) == BY_KIND
