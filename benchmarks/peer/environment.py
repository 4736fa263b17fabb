"""A virtual environment with Flower, which sees this one's packages and changes none of them."""

import subprocess
import sysconfig
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
FOLDER = Path(__file__).parents[2] / ".venv-peer"


def peers_python() -> Path:
    """Makes the environment if it is not there, or is out of date."""
    python, stamp = FOLDER / "bin" / "python", FOLDER / "installed.txt"
    link = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    wanted = link + REQUIREMENTS.read_text("utf-8")
    if not (stamp.exists() and stamp.read_text("utf-8") == wanted):
        print(f"Installing Flower into {FOLDER}.", flush=True)
        venv.create(FOLDER, clear=True, symlinks=True, with_pip=True)
        packages = sysconfig.get_path("purelib", "venv", {"base": str(FOLDER)})
        Path(packages, "wattshed.pth").write_text(link, "utf-8")
        install = ["install", "--quiet", "--no-warn-conflicts", "--requirement", REQUIREMENTS]
        subprocess.run([python, "-m", "pip", *install], check=True)
        stamp.write_text(wanted, "utf-8")
    return python
