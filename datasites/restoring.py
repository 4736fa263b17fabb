"""A site that comes from a backup releases nothing until its owner has been told the risk."""

from wattshed.datasites.site import Site

WARNING = (
    "This site was restored from a backup, copied or moved. Privacy budget spent and approvals "
    "revoked since the copy was made are missing from it, so its days may spend more than your cap."
)


def was_restored(site: Site) -> bool:
    with site.database.transaction() as db:
        return not site.database.seal.holds(db)


def mark(site: Site) -> None:
    """Once a charge or revocation is committed, so that no older database passes for this one."""
    with site.database.transaction() as db:
        if site.database.seal.holds(db):
            site.database.seal.renew(db)


def confirm(site: Site) -> None:
    with site.database.transaction() as db:
        site.database.seal.renew(db)
