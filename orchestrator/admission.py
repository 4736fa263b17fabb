"""The letters by which sites join and leave."""

from contextlib import suppress

from pydantic import ValidationError

from wattshed.orchestrator.roster import Roster
from wattshed.protocol.invitation import JOINS, LEAVES, Joining, credential_hash, leaving_letter
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import key_tensor
from wattshed.protocol.relay import sender_of
from wattshed.protocol.text import format_mismatch


def _joining_in(letter: bytes) -> Joining:
    try:
        joining = Joining.model_validate_json(letter)
        key_tensor(bytes.fromhex(joining.mask_key))
    except ValueError as error:
        mismatch = isinstance(error, ValidationError) and format_mismatch(error)
        raise ValueError(mismatch or "it holds no invitation and key") from None
    return joining


def admit(mailbox: Mailbox, roster: Roster) -> list[str]:
    """Enrol each site that proves it holds an unused invitation. Returns the letters read."""
    invited = {site.credential_sha256: site for site in roster.sites.values()}
    enrolled, read = set(roster.enrolled.values()), []
    mask_keys = {site.mask_key for site in invited.values()}
    for key in mailbox.waiting(JOINS):
        try:
            joining = _joining_in(mailbox.read(key))
            site = invited.get(credential_hash(joining.credential.encode()))
            if (sender := sender_of(key)) not in enrolled:
                if site is None or site.address:
                    raise ValueError("its invitation is unknown or already used")
                if joining.mask_key in mask_keys:
                    raise ValueError("its key for masks is another site's")
                mailbox.pin(sender)
                site.address, site.mask_key = sender, joining.mask_key
                enrolled.add(sender)
                mask_keys.add(joining.mask_key)
            read.append(key)
        except ValueError as cause:
            mailbox.set_aside(key, cause)
    return read


def see_off(mailbox: Mailbox, roster: Roster) -> list[str]:
    """Returns the letters read."""
    labels = {address: label for label, address in roster.enrolled.items()}
    for key in (keys := mailbox.waiting(LEAVES)):
        with suppress(ValueError, KeyError):
            site = roster.sites[label := labels[sender_of(key)]]
            if mailbox.read(key) == leaving_letter(site.credential_sha256):
                roster.strike_off(label, "left")
    return keys
