"""Tariff: what the owner pays."""

from datetime import time

import streamlit as st

from wattshed.app.dashboard.widgets import done, guarded, say
from wattshed.datasites.site import Site
from wattshed.datasites.tariff import WEEKDAYS, Band, Tariff, set_tariff, tariff_at, tariff_from

MOST_BANDS = 48
NIGHT = Band(start=time(0), end=time(7), price_per_kwh=0)


def _price(label: str, value: float, key: str) -> float:
    return st.number_input(label, value=float(value), step=0.01, format="%.4f", key=key)


def _band(band: Band, key: str) -> dict[str, object]:
    with st.grid(min_column_width=130, border=False):
        days = list(WEEKDAYS)
        return {
            "days": st.selectbox("Days", days, days.index(band.days), key=f"days-{key}"),
            "start": st.time_input("From", band.start, key=f"start-{key}"),
            "end": st.time_input("Until", band.end, key=f"end-{key}"),
            "price_per_kwh": _price("Price per kWh then", band.price_per_kwh, f"price-{key}"),
        }


def show(site: Site) -> None:
    known, key = tariff_at(site) or Tariff(price_per_kwh=0), site.name
    say("Give all prices in one unit, such as pounds and not pence. They never leave this machine.")
    most, count = max(MOST_BANDS, len(known.bands)), len(known.bands)
    count = st.number_input("Time-of-use bands", 0, most, count, key=f"bands-{key}", width=200)
    with st.form(f"tariff-{key}"):
        with st.grid(min_column_width=170):
            settings = {
                "currency": st.text_input("Currency", known.currency, 8, f"currency-{key}"),
                "price_per_kwh": _price("Usual price per kWh", known.price_per_kwh, f"usual-{key}"),
                "standing_charge_a_day": _price(
                    "Standing charge a day", known.standing_charge_a_day, f"standing-{key}"
                ),
                "export_price_per_kwh": _price(
                    "Export price per kWh", known.export_price_per_kwh, f"export-{key}"
                ),
            }
        shown = [*known.bands, *[NIGHT] * count][:count]
        bands = [_band(band, f"{number}-{key}") for number, band in enumerate(shown)]
        if bands:
            say("A band may pass midnight. In an overlap, the later in this list counts.", "quiet")
        if st.form_submit_button("Save the tariff", type="primary"):
            with guarded():
                set_tariff(site, tariff_from(settings | {"bands": bands}))
                done("Saved. Costs now show under My energy.")
