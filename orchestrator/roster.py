"""An analyst's sites, by the label of their invitation."""

from pydantic import BaseModel, Field

from wattshed.protocol.files import Record
from wattshed.protocol.masking import key_tensor
from wattshed.protocol.syft.identity import Address
from wattshed.protocol.tensors import Tensors


class Invited(BaseModel):
    credential_sha256: str
    address: Address | None = None
    mask_key: str | None = None
    slot: str | None = None  # on a NATS relay, as is the credential's public key
    user: str | None = None


class Roster(Record):
    sites: dict[str, Invited] = Field(default_factory=dict)
    # How each label came to an end. None is given out again, since studies' records go by label.
    gone: dict[str, str] = Field(default_factory=dict)
    withdrawn_users: list[str] = Field(default_factory=list)

    @property
    def enrolled(self) -> dict[str, str]:
        return {label: site.address for label, site in self.sites.items() if site.address}

    def slots(self) -> dict[str, str]:
        return {
            name: site.slot
            for site in self.sites.values()
            for name in (site.credential_sha256, site.address)
            if name and site.slot
        }

    def mask_keys(self) -> Tensors:
        return {
            n: key_tensor(bytes.fromhex(one.mask_key))
            for n, one in self.sites.items()
            if one.mask_key
        }
