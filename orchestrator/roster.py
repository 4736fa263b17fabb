"""An analyst's sites, by the label of their invitation."""

from pydantic import BaseModel, Field

from wattshed.protocol.files import Record
from wattshed.protocol.masking import key_tensor
from wattshed.protocol.receipts import sha256
from wattshed.protocol.syft.identity import Address
from wattshed.protocol.tensors import Tensors


class Invited(BaseModel):
    credential_sha256: str
    address: Address | None = None
    mask_key: str | None = None
    slot: str | None = None  # on a NATS relay, as is the credential's public key
    user: str | None = None


class Gone(BaseModel):
    how: str
    address: Address | None


def _mark(label: str) -> str:
    return sha256(label.encode())[:8]


class Roster(Record):
    sites: dict[str, Invited] = Field(default_factory=dict)
    gone: dict[str, Gone] = Field(default_factory=dict)
    # No label is given out again, since studies' records go by label. A purged one is a hash.
    purged: set[str] = Field(default_factory=set)
    to_clear: list[Invited] = Field(default_factory=list)  # off the roster, not yet off the relay
    withdrawn_users: list[str] = Field(default_factory=list)

    def is_spent(self, label: str) -> bool:
        return label in self.gone or _mark(label) in self.purged

    def is_new(self, label: str) -> bool:
        return not (label in self.sites or self.is_spent(label))

    def strike_off(self, label: str, how: str | None) -> None:
        """With no `how`, not even the label is kept."""
        if site := self.sites.pop(label, None):
            self.to_clear.append(site)
            self.gone[label] = Gone(how=how or "", address=site.address)
        if how is None:
            del self.gone[label]
            self.purged.add(_mark(label))

    @property
    def enrolled(self) -> dict[str, str]:
        return {label: site.address for label, site in self.sites.items() if site.address}

    def not_enrolled(self, sites: list[Invited]) -> set[str]:
        """Their addresses, but for any that has joined anew."""
        return {one.address for one in sites if one.address} - {*self.enrolled.values()}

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
