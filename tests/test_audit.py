"""The auditor's commands, on one small private simulation."""

import json
import re
import shutil

import pandas as pd
import pytest
from support import (
    PRIVATE,
    QUICK_AUDIT,
    ROOT,
    UTC,
    run_as_documented,
    succeeds,
    wattshed,
    write_plan,
)

from wattshed.datasites.site import Site
from wattshed.datasites.statement import STATEMENT, statement_of
from wattshed.lab.audit import attacks
from wattshed.lab.audit.annex import annex_of
from wattshed.lab.audit.budgets import compare_budgets
from wattshed.lab.audit.evidence import Evidence, evidence_in
from wattshed.lab.audit.reporting import write_report
from wattshed.lab.audit.verifying import verify
from wattshed.lab.layout import Simulation
from wattshed.lab.mock import write_hourly_buildings, write_mock_homes
from wattshed.protocol.receipts import FIRST_PREVIOUS, RECEIPT, Link, sha256

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """`audit budgets` on a plan with no dates, and what it printed."""
    root = tmp_path_factory.mktemp("audited")
    write_hourly_buildings(root / "data", {"home": 3}, days=30)
    settings = {
        "about": {"title": MARKUP, "purpose": MARKUP},
        "federation": {"secure_sum": True},
    } | QUICK_AUDIT
    plan = write_plan(root / "plan.toml", task="forecast", privacy=PRIVATE["privacy"], **settings)
    options = "--epsilon", "8,none", "--out", root / "out", "--timezone", "UTC"
    return root, succeeds("audit", "budgets", plan, root / "data", *options)


@pytest.fixture
def simulation(audited, tmp_path):
    return Simulation(shutil.copytree(audited[0] / "out" / "epsilon-8", tmp_path / "copy"))


def assert_self_contained(page):
    assert MARKUP not in page and "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|<img|@import|(src|href)=\"(?!#)|url\((?!#)", page)


def test_budgets_are_compared_in_a_table_in_json_and_on_a_page(audited):
    root, said = audited
    private, plain = json.loads((root / "out" / "budgets.json").read_text())
    assert (private["epsilon"], plain["epsilon"]) == (8, None)
    assert private["epsilon_lower_bound"] < 1 < plain["epsilon_lower_bound"]
    assert plain["membership_auc"] == 1
    assert 0 < private["error"] < private["baseline_error"] == plain["baseline_error"]
    assert abs(private["error"] - private["starting_error"]) < abs(
        plain["error"] - plain["starting_error"]
    )
    assert re.search(r"ε = 8 .* fails .*\n no noise .* succeeds", said)
    page = (root / "out" / "report.html").read_text()
    assert_self_contained(page)
    assert page.count("<svg") == 2
    assert "ε = 8: fails" in page and "no noise: succeeds" in page


def test_an_auditor_verifies_from_exported_receipts_and_sees_a_change(simulation, tmp_path):
    site, exported = simulation.sites()[0].folder, tmp_path / "receipts.json"
    assert re.search(r"train 2 +[\d,]+ +μ² 1.39 on 2025-03-03", succeeds("site", "receipts", site))
    assert re.search(r"2025-03-03 to 2025-03-23 +8.00 +8.00", succeeds("site", "budget", site))
    succeeds("site", "receipts", site, "--out", exported)
    said = succeeds("audit", "verify", exported, simulation.study_folder)
    assert re.search(r"home_1 +12 +7 +8.000 +8.0\d\d .*not named: 2.\nVerified", said, re.DOTALL)

    exported.write_text(exported.read_text().replace('"approved"', '"rejected"'))
    done = wattshed("audit", "verify", exported, simulation.study_folder)
    assert (done.returncode, done.stdout.split()[-1]) == (1, "FAILED")


def signed_anew(site, statement, receipts):
    """As the site's own key could rewrite its history."""
    statement.receipts, previous = [], FIRST_PREVIOUS
    for receipt in receipts:
        text = receipt.model_copy(update={"previous": previous}).model_dump_json()
        previous = sha256(text.encode())
        statement.receipts.append(Link(text=text, signature=site.identity.sign(RECEIPT, previous)))


def first_update(statement):
    return next(n for n, link in enumerate(statement.receipts) if link.receipt().charge)


def dropped(site, statement):
    del statement.receipts[first_update(statement) + 1]


def edited(site, statement):
    last = statement.receipts[-1]
    statement.receipts[-1] = last.model_copy(
        update={"text": last.text.replace('"size":', '"size":1')}
    )


def cut_short(site, statement):
    del statement.receipts[-2:]


def rewritten(site, statement):
    signed_anew(site, statement, [link.receipt() for link in statement.receipts[1:]])


def undercharged(site, statement):
    receipts, place = [link.receipt() for link in statement.receipts], first_update(statement)
    receipts[place] = receipts[place].model_copy(update={"charge": None, "cost": "public"})
    signed_anew(site, statement, receipts)


def with_one_more(**changes):
    """A receipt like the first update's is added, at its time."""

    def change(site, statement):
        receipts = [link.receipt() for link in statement.receipts]
        model, parcel = receipts[first_update(statement)], changes.get("parcel", {})
        more = model.model_copy(update=changes | {"parcel": model.parcel.model_copy(update=parcel)})
        signed_anew(site, statement, [*receipts, more])

    return change


def another_plan(site, statement):
    files = statement.requests[0].files
    files["plan.json"] = files["plan.json"].replace('"retention_days": 1', '"retention_days": 2')


def understated(site, statement):
    statement.balance.pop()


def unapproved(site, statement):
    statement.requests[0].decisions.clear()


def under_another_key(site, statement):
    statement.public_key = Site(site.folder.with_name("home_2")).identity.public_key().decode()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (dropped, "The chain breaks"),
        (edited, "not as the site signed it"),
        (cut_short, "received something that the chain lacks"),
        (rewritten, "received something that the chain lacks"),
        (undercharged, "not charged as its plan demands"),
        (with_one_more(parcel={"round": 3}), "not charged as its plan demands"),
        (with_one_more(parcel={"round": 3}), "past its owner's cap"),
        (with_one_more(parcel={"kind": "validate"}, cost="public", charge=None), "not charged as"),
        (with_one_more(parcel={"kind": "traces"}, cost="public", charge=None), "no live approval"),
        (with_one_more(parcel={"study": "hidden"}, cost="public", charge=None), "no live approval"),
        (another_plan, "not what the analyst submitted"),
        (understated, "the ledger has ε = 0.000, and the receipts give 8.0"),
        (unapproved, "no live approval"),
        (under_another_key, "not the one that its address stands for"),
    ],
)
def test_verify_finds_what_even_the_sites_own_key_has_changed(simulation, change, problem):
    statement = statement_of(site := simulation.sites()[0])
    evidence = Evidence([statement], [simulation.study()])
    assert verify(evidence).all_problems == []
    change(site, statement)
    statement.signature = site.identity.sign(STATEMENT, statement.sha256)
    assert any(problem in line for line in verify(evidence).all_problems)


def test_a_study_without_privacy_verifies_only_if_its_receipts_say_so(audited):
    simulation = Simulation(audited[0] / "out" / "epsilon-none")
    statement = statement_of(site := simulation.sites()[0])
    assert verify(Evidence([statement], [simulation.study()])).all_problems == []
    signed_anew(
        site,
        statement,
        [link.receipt().model_copy(update={"cost": "public"}) for link in statement.receipts],
    )
    assert any("not charged as" in line for line in verify(Evidence([statement])).all_problems)


def test_budgets_are_compared_for_a_network_that_starts_from_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(attacks, "CANARIES", 50)
    first, _ = write_mock_homes(tmp_path / "data", homes=2, days=8, interval_s=3600)
    late = pd.read_csv(first)
    late.iloc[:48, 2:] = None
    late.to_csv(first, index=False)
    path = write_plan(tmp_path / "plan.toml", data={"interval_s": 3600}, outputs=["traces"])
    plan = attacks.auditable_plan(path, tmp_path / "data", UTC)
    (cost,) = compare_budgets(plan, tmp_path / "data", [None], tmp_path / "out", UTC)
    assert (cost.starting_error, cost.reconstruction.verdict) == (None, "succeeds")
    assert write_report(plan, [cost], tmp_path / "out" / "budgets.json").exists()


def test_an_adaptive_plan_with_an_appliance_of_its_own_is_attacked_on_mock_homes(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(attacks, "CANARIES", 50)
    data = PRIVATE["data"] | {"interval_s": 3600, "appliances": ["pool_pump"]}
    path = write_plan(tmp_path / "plan.toml", data=data, clustering={"method": "ACFL"})
    plan, (outcome,) = attacks.attack_plan(path, None, None, UTC)
    assert (plan.clustering.method, outcome.epsilon, outcome.canaries) == ("clustered", None, 50)


def test_replies_that_come_during_a_verification_are_no_fault(federation, monkeypatch):
    f = federation(homes=1).approved()

    def then_the_study_runs(site):
        statement = statement_of(site)
        f.run()
        return statement

    monkeypatch.setattr("wattshed.lab.audit.evidence.statement_of", then_the_study_runs)
    assert verify(evidence_in([f.site.folder, f.study.folder])).all_problems == []
    assert f.study.recorded_lines()


def test_the_annex_holds_every_part_and_keeps_text_as_text(simulation, tmp_path):
    (tmp_path / "annex.html").write_bytes(annex_of(evidence_in([simulation.folder])))
    page = (tmp_path / "annex.html").read_text()
    assert_self_contained(page)
    assert re.findall("<h[23]>([^<:]*)", page) == [
        *(
            "Study",
            "Purpose and recipients",
            "Data flows",
            "Protection",
            "Consent records",
            "Budgets",
        ),
        *("Verification", "What the relay can see", "Remaining risks", "What revoking cannot undo"),
    ]
    assert page.count("<td>approved</td>") == 3
    assert "<td>train</td><td>charged</td><td>6</td>" in page


def test_audits_work_as_the_docs_give_them(tmp_path):
    said = run_as_documented("audit.md", tmp_path)
    assert "too small to gain" in said
    assert "Verified." in said
    found = json.loads((tmp_path / "attack" / "attacks.json").read_text())
    assert [one["epsilon"] for one in found] == [3, None]
    assert "Consent records" in (tmp_path / "annex.html").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("audit budgets plan.toml data --out new --epsilon 1,x", "numbers or none"),
        (
            "audit budgets plan.toml data --out new --epsilon 0",
            "--epsilon: privacy.epsilon should be",
        ),
        (f"audit attack {ROOT}/examples/custom.toml data", "claims no ε"),
        (
            f"audit attack {ROOT}/examples/citylearn-private.toml data",
            "No home in data has readings",
        ),
        ("audit verify data", "is not a site's folder"),
        ("audit verify plan.toml", "damaged"),
        ("audit verify out/epsilon-8/study", "no site to verify"),
        ("site budget out/epsilon-8/sites/home_1 --cap -1", "Give another --cap"),
        ("site receipts out/epsilon-8/sites/home_1 --out plan.toml", "already exists"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(audited, command, cause):
    done = wattshed(*command.split(), cwd=audited[0])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert cause in done.stderr
