"""What it takes to reach a NATS relay."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from wattshed.protocol.files import Record

# A slot's name is a secret: NATS does not check where a request sends its reply.
Slot = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]
Host = Annotated[
    str, StringConstraints(pattern=r"^([A-Za-z0-9_.-]{1,253}|([0-9A-Fa-f]*:){2}[0-9A-Fa-f:]*)$")
]


class Login(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    host: Host
    port: int = Field(ge=1, le=65_535)
    certificate: str  # the only one that is trusted
    jwt: str
    seed: str = Field(repr=False)
    slot: Slot = Field(repr=False)

    @property
    def url(self) -> str:
        return f"tls://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class AnalystKey(Record):
    """It opens every slot, and makes and withdraws credentials."""

    login: Login
    system: Login
    operator_seed: str = Field(repr=False)
    account_seed: str = Field(repr=False)
    quota_bytes: int = Field(gt=0)
