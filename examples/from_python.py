"""A private study from start to end, with all three roles: `python from_python.py NEW_FOLDER`."""

import sys
from datetime import time
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.app import api

root = Path(sys.argv[1] if len(sys.argv) > 1 else "wattshed-demo-python")
ABOUT = {
    "title": "Fridges in three simulated homes",
    "responsible": "Whoever runs this example",
    "contact": "None: everything stays on this machine",
    "purpose": "Show the Python calls.",
    "lawful_basis": "No personal data: the homes are simulated.",
    "recipients": "Nobody",
}
DATA = {"first_day": "2025-03-03", "last_day": "2025-03-09", "appliances": ["fridge"]}

# The analyst writes a plan.
changes = {"about": ABOUT, "data": DATA, "training": {"rounds": 2, "fine_tune_steps": 5}}
plan = api.edited(api.plan_template("disaggregate"), changes)
study = api.Study.create(root / "study", plan, analyst_name="The co-operative")

# Each owner adds a meter file, and joins with an invitation.
sites = []
for file in api.write_mock_homes(root / "files", homes=3, days=7):
    site = api.Site.create(root / "sites" / file.stem, ZoneInfo("UTC"))
    api.add_files(site, [file])
    site.join(study.analyst.invite(site.name)[1])
    sites.append(site)

# The analyst asks, and the owners decide.
api.submit(study)
for site in sites:
    api.sync_jobs(site)
    (request,) = api.all_requests(site)
    api.approve(site, request)
    api.sync_jobs(site)
print(api.explain(site, request)["In short"])

with api.hosted(sites):  # in a real study, each runs `wattshed site serve`
    results = api.see_through(study)
print(f"Rounds: {len(results.rounds)}. Sites: {len(results.sites)}.")

# An owner looks at what the fridge costs.
night = api.Band(start=time(0), end=time(7), price_per_kwh=0.12)
tariff = api.Tariff(price_per_kwh=0.30, bands=[night], standing_charge_a_day=0.5)
costs = api.daily_costs(site, api.disaggregate(site.folder), tariff)
print(f"The fridge cost {costs['fridge_cost'].sum():.2f} of {costs.sum().sum():.2f}.")

# An auditor checks all that left.
found = api.verify(api.evidence_in([study.folder, *(site.folder for site in sites)]))
print(found.all_problems or f"Verified, at ε = {found.verdicts[0].recomputed_epsilon:.1f}.")
