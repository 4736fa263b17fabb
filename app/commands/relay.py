"""The commands of whoever hosts the relay."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Host the server through which analyst and sites talk.", no_args_is_help=True
)

RelayFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The relay's folder.")]


@app.command()
def init(
    folder: RelayFolder,
    host: Annotated[
        str, typer.Option(metavar="NAME", help="The name or address that everyone will dial.")
    ] = "localhost",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 4222,
    quota: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="MB", help="For each site's waiting messages.")
    ] = 256,
    analyst_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default DIR/analyst.key.")
    ] = None,
) -> None:
    """Write a relay's configuration, its certificate, and the analyst's key to it."""
    from wattshed.protocol.nats.server import init_relay

    key = init_relay(folder, host, port, quota * 2**20, analyst_key)
    print(f"Made the relay {folder}. Move {key} to the analyst, for `wattshed study new --relay`.")


@app.command()
def serve(folder: RelayFolder) -> None:
    """Run the relay, until stopped."""
    from wattshed.protocol.nats import server

    server.serve(folder)


@app.command()
def check(folder: RelayFolder) -> None:
    """Say whether the relay answers on this machine."""
    from wattshed.protocol.nats import server

    server.check(folder)
    print("The relay answers.")
