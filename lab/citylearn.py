"""The 36 buildings of the 2020 CityLearn challenge, from CityLearn's own wheel (MIT licence)."""

import gzip
import tempfile
import zipfile
from itertools import product
from pathlib import Path

import pandas as pd
import pooch

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import require_empty, write_whole
from wattshed.protocol.times import UTC_FORMAT

URL = (
    "https://files.pythonhosted.org/packages/58/18/"
    "0b8f6e3f9a8ab6ee4e62fdcc816c931184c34bbf786713fb128e3b8f36d8/CityLearn-2.1.2-py3-none-any.whl"
)
SHA256 = "95730b1deed73b1f5a4d17eb8334be3c99efa4aef8677822378d62d8359511dd"
MEMBER = "citylearn/data/citylearn_challenge_2020_climate_zone_{}/Building_{}.csv"
FIRST_HOUR = "2017-01-01"  # the data has no dates, and its weekdays are this year's
HOLIDAY_TYPE = 8
CREDIT = (
    "CityLearn's simulated buildings, by Vázquez-Canteli and others, under the MIT licence.\n"
    "Converted from the CityLearn 2.1.2 wheel: mains_w is the equipment's electric power.\n"
    "Buildings 1 to 4 of each climate zone are commercial, and 5 to 9 residential.\n"
)


def _converted(building: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "mains_w": (building["Equipment Electric Power [kWh]"] * 1000).round().astype(int),
        "temperature_c": building["Indoor Temperature [C]"],
        "humidity_pct": building["Indoor Relative Humidity [%]"],
        "holiday": (building["Day Type"] == HOLIDAY_TYPE).astype(int),
    }
    hours = pd.date_range(FIRST_HOUR, periods=len(building), freq="h", name="timestamp")
    return pd.DataFrame(columns).set_index(hours)


def fetch_citylearn(folder: Path) -> int:
    """Returns the number of files. Nothing is written unless the wheel's hash is right."""
    require_empty(folder)
    pooch.get_logger().setLevel("ERROR")
    texts = {}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = pooch.retrieve(URL, f"sha256:{SHA256}", "citylearn.whl", scratch)
        except OSError as cause:
            raise InputError(f"Cannot download {URL}. Check the connection. ({cause})") from None
        except ValueError:
            raise InputError(
                "The download does not have the hash of CityLearn's 2.1.2 wheel, so it was "
                "thrown away. Try again, from a network that does not alter downloads."
            ) from None
        with zipfile.ZipFile(path) as wheel:
            for zone, number in product(range(1, 5), range(1, 10)):
                table = _converted(pd.read_csv(wheel.open(MEMBER.format(zone, number))))
                texts[f"zone{zone}_building{number}"] = table.to_csv(date_format=UTC_FORMAT)
    for name, text in texts.items():
        write_whole(folder / f"{name}.csv.gz", gzip.compress(text.encode(), mtime=0))
    write_whole(folder / "README.txt", CREDIT.encode())
    return len(texts)
