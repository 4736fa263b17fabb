import time

import pandas as pd
import pytest
from support import UTC, request_at, write_plan

from wattshed.datasites import consent
from wattshed.datasites.explanation import code_of, explain
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import all_requests, find_request
from wattshed.datasites.store import Store
from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.running import run_study
from wattshed.orchestrator.study import Study
from wattshed.protocol import request as requests
from wattshed.protocol.errors import InputError
from wattshed.protocol.request import digest_of, standard_files
from wattshed.protocol.syft.submitter import submit_job


def change_snapshot(f, old, new):
    with f.site.database.transaction() as db:
        before = db.execute("SELECT files FROM requests").fetchone()[0]
        assert before.count(old) == 1
        db.execute("UPDATE requests SET files = ?", (before.replace(old, new),))


def never_approved(f, patch):
    pass


def rejected(f, patch):
    consent.reject(f.site, request_at(f.site), "No")


def revoked(f, patch):
    f.approve(f.site)
    consent.revoke(f.site, request_at(f.site))


def expired(f, patch):
    f.approve(f.site, days=1)
    later = time.time() + 86_401
    patch.setattr(time, "time", lambda: later)


def one_byte_of_plan_changed(f, patch):
    f.approve(f.site)
    change_snapshot(f, r"rounds\": 2", r"rounds\": 3")


def one_byte_of_code_changed(f, patch):
    f.approve(f.site)
    change_snapshot(f, "Standard", "standard")


def recipe_upgraded(f, patch):
    f.approve(f.site)
    recipe, version = requests.RECIPES["disaggregate"]
    patch.setitem(requests.RECIPES, "disaggregate", (recipe, version + 1))


@pytest.mark.parametrize(
    "history",
    [
        never_approved,
        rejected,
        revoked,
        expired,
        one_byte_of_plan_changed,
        one_byte_of_code_changed,
        recipe_upgraded,
    ],
)
def test_without_a_live_approval_nothing_is_read_and_nothing_leaves(
    federation, monkeypatch, history
):
    f = federation(homes=1).submitted()
    read = []
    history(f, monkeypatch)
    monkeypatch.setattr(Store, "on_grid", lambda *arguments: read.append(arguments))

    for kind in ("train", "validate", "finish", "score", "traces"):
        for digest in {f.study.submission().digest, request_at(f.site).digest}:
            header, tensors = f.ask(kind, weights={}, digest=digest)
            assert (header.refusal, tensors) == ("not_approved", {})
    assert read == []
    assert released_so_far(f.site, request_at(f.site)) == {}


def test_an_approval_covers_only_its_own_hash(federation):
    f = federation(homes=1).approved()
    files = f.study.submission().files
    changed = digest_of(files | {"plan.json": files["plan.json"] + " "})
    assert f.ask(digest=changed)[0].refusal == "not_approved"
    assert f.ask()[0].refusal is None


def test_revoking_during_training_holds_back_the_update(federation, monkeypatch):
    f = federation(homes=1).approved()
    update = Disaggregation.update

    def revoke_meanwhile(*arguments):
        consent.revoke(f.site, request_at(f.site))
        return update(*arguments)

    monkeypatch.setattr(Disaggregation, "update", revoke_meanwhile)
    header, tensors = f.ask()
    assert (header.refusal, tensors) == ("not_approved", {})


def test_the_analyst_sees_each_decision_and_its_reason(federation, monkeypatch):
    f = federation(homes=3).submitted()
    consent.reject(f.site, request_at(f.site), "Not\nthis \x1b[2J[bold]year")
    for site in f.sites[1:]:
        f.approve(site, days=1)
    consent.revoke(f.sites[1], request_at(f.sites[1]), "We are moving.")
    later = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: later)
    for site in f.sites:
        sync_jobs(site, only_news=True)

    assert f.states() == {
        "home_1": ("refused", r"Not this \x1b[2J[bold]year"),
        "home_2": ("refused", "The owner revoked the approval. We are moving."),
        "home_3": ("refused", "The approval has expired."),
    }
    f.approve(f.site)
    assert f.states()["home_1"] == ("approved", "")


def test_no_privacy_needs_its_own_confirmation(federation):
    f = federation(homes=1).submitted()
    with pytest.raises(InputError, match="--accept-no-privacy"):
        consent.approve(f.site, request_at(f.site), accept_no_privacy=False)
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=False, days=1)
    sync_jobs(f.site)
    assert request_at(f.site).state == "waiting"


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("main.py", "VERSION", "import os\nVERSION", "custom code"),
        ("plan.json", '"none"', '{"epsilon": 3}', "give data.first_day"),
        ("plan.json", '"width": 4', '"width": 4000000', "model.width"),
    ],
)
def test_a_site_refuses_what_it_cannot_run_safely(federation, file, old, new, reason):
    f = federation(homes=1).submitted()
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=True, days=1)
    files = standard_files(f.study.submission().plan)
    files[file] = files[file].replace(old, new)
    for client, (address,) in f.analyst.clients_for([f.site.identity.address]):
        submit_job(client, address, "other", files)
    sync_jobs(f.site)

    request = request_at(f.site)
    assert request.standing.state == "refused"
    assert reason in request.standing.reason
    assert new in code_of(request)[file]
    with pytest.raises(InputError, match=reason):
        consent.approve(f.site, request, accept_no_privacy=True)
    assert f.ask(study="other", digest=request.digest)[0].refusal == "not_approved"


def test_a_rule_approves_until_it_ends_and_never_shares_traces(federation):
    f = federation(homes=1, outputs=["traces"])
    enrolment = f.site.enrolments()[0]
    consent.add_rule(f.site, enrolment, accept_no_privacy=True, days=2)
    approval = request_at(f.submitted().site).live_approval
    assert (approval.by_rule, approval.traces) == (True, False)
    assert approval.expires_s <= time.time() + 2 * 86_400

    consent.remove_rule(f.site, enrolment)
    submit(Study.create(f.root / "second", f.study.plan_path.read_text()))
    sync_jobs(f.site)
    assert [request.state for request in all_requests(f.site)] == ["approved", "waiting"]


def test_asking_again_does_not_get_around_a_revocation(federation):
    f = federation(homes=1)
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=True, days=2)
    assert consent.revoke(f.site, request_at(f.submitted().site))
    submit(Study.create(f.root / "second", f.study.plan_path.read_text()))
    sync_jobs(f.site)
    assert [request.state for request in all_requests(f.site)] == ["revoked", "waiting"]


def test_a_changed_plan_needs_a_new_approval(federation):
    f = federation(homes=1).approved()
    write_plan(f.study.plan_path, training={"rounds": 3})
    with pytest.raises(InputError, match="owners approved the old one"):
        run_study(f.study)
    old = f.study.submission()
    submit(f.study)
    sync_jobs(f.site)
    assert f.ask()[0].refusal == "not_approved"
    assert f.ask(study=old.name, digest=old.digest)[0].refusal == "not_approved"
    assert [request.state for request in all_requests(f.site)] == ["replaced", "waiting"]
    assert find_request(f.site, "study").number == 2


def test_only_the_approved_days_are_read(federation):
    f = federation(homes=1, data={"first_day": "2025-03-04"}).approved()
    later = pd.read_csv(f.files[0], index_col=0, parse_dates=True).shift(3, freq="D")
    later.to_csv(f.root / "later.csv")
    f.site.store.add(read_meter_file(f.root / "later.csv", UTC))
    f.run()

    used = pd.read_parquet(request_at(f.site).folder(f.site) / "estimates.parquet").index
    assert (str(used[0]), str(used[-1])) == (
        "2025-03-04 00:00:00+00:00",
        "2025-03-05 23:59:00+00:00",
    )


@pytest.mark.parametrize("data", [{"interval_s": 10}, {"last_day": "2020-01-01"}])
def test_a_site_without_fitting_readings_cannot_approve(federation, data):
    f = federation(homes=1, data=data).submitted()
    with pytest.raises(InputError, match="no readings at"):
        f.approve(f.site)


def test_a_request_is_explained_with_the_source_that_would_run(federation):
    f = federation(homes=1, outputs=["scores", "traces"]).submitted()
    facts = explain(f.site, request_at(f.site))
    assert "2025-03-03 00:00 to 2025-03-06 00:00" in facts["Which readings"]
    assert "Only if you also share traces" in facts["What will leave"]
    assert facts["Hash"] == f.study.submission().digest
    assert (
        "class Disaggregation"
        in code_of(request_at(f.site))["wattshed.models.disaggregation/recipe.py"]
    )


def test_files_added_after_an_approval_count_only_once_approved_too(federation):
    f = federation(homes=1, mains_only=1).approved()
    (metered,) = write_mock_homes(f.root / "later", homes=1, days=3)
    f.site.store.add(read_meter_file(metered, UTC))
    assert f.ask()[0].refusal == "no_examples"
    assert "fridge" not in explain(f.site, request_at(f.site))["Which readings"]

    f.approve(f.site)
    assert f.ask()[0].refusal is None
    scope = request_at(f.site).approval.scope
    (longer,) = write_mock_homes(f.root / "longer", homes=1, days=5)
    f.site.store.add(read_meter_file(longer, UTC))
    f.approve(f.site)
    assert request_at(f.site).approval.scope == scope
