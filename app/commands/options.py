"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

SiteFolder = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
MeterFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="CSV files, plain or gzipped, or REDD folders."),
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Such as Europe/Paris, for times that name no zone."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
