"""Twelve defaults of Syft 0.10 that would hurt an owner, each closed."""

import hashlib
import inspect
import json
import stat
from pathlib import Path

import pytest
from support import UTC, files_under, request_at
from syft.sync.events.file_change_event import FileChangeEvent, FileChangeEventsMessage
from syft.sync.messages.proposed_filechange import ProposedFileChange, ProposedFileChangesMessage
from syft.sync.peers.peer_store import PeerStore
from syft.sync.utils.syftbox_utils import compress_data

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Site
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.orchestrator.requests import submit
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import JOBS
from wattshed.protocol.request import standard_files
from wattshed.protocol.syft.connection import DATASETS, DECISIONS, RelayConnection
from wattshed.protocol.syft.datasite import received_jobs
from wattshed.protocol.syft.submitter import submit_job


def job_folder(f, part="inbox", name=None):
    name = name or f.study.submission().name
    return f"app_data/job/{part}/{f.analyst.mailbox.address}/v1/{name}"


def datasite(f):
    return f.site.syft_folder(f.site.enrolments()[0]) / "SyftBox" / f.site.identity.address


def propose(f, contents, sender=None):
    """Send the first site changes, signed by its analyst, and let it sync."""
    changes = []
    for path, content in contents.items():
        old = datasite(f) / path
        changes.append(
            ProposedFileChange(
                path_in_datasite=path,
                content=content,
                datasite_email=f.site.identity.address,
                old_hash=hashlib.sha256(old.read_bytes()).hexdigest() if old.exists() else None,
            )
        )
    message = ProposedFileChangesMessage(
        sender_email=sender or f.analyst.mailbox.address, proposed_file_changes=changes
    )
    f.analyst.mailbox.send(f.site.identity.address, JOBS, message.as_compressed_data())
    assert sync_jobs(f.site)


def whole_job(f, name):
    """The files of the submitted job, as a second job would have them."""
    first = datasite(f) / job_folder(f)
    return {
        f"{job_folder(f, name=name)}/{path.relative_to(first)}": content.decode()
        for path, content in files_under(first).items()
    }


def test_1_logs_tracebacks_and_scratch_files_stay_home(federation, monkeypatch):
    f = federation().approved()

    def fail(*_):
        print("SECRET on stdout")
        raise RuntimeError("SECRET in a traceback")

    monkeypatch.setattr(Disaggregation, "update", fail)
    for part in ("inbox", "review"):
        (datasite(f) / job_folder(f, part) / "stderr.txt").write_text("SECRET in a job folder")

    header, tensors = f.ask()
    consent.revoke(f.site, request_at(f.site))
    sync_jobs(f.site)

    assert (header.refusal, tensors) == ("failed", {})
    assert "SECRET in a traceback" in (f.site.folder / "site.log").read_text()
    assert f.states()["home_1"][0] == "refused"
    assert not any(b"SECRET" in data for data in files_under(f.analyst.folder).values())
    assert not list(f.analyst.folder.glob("set-aside/*")), "it must not even be sent"


def test_2_a_job_cannot_change_after_it_is_submitted(federation):
    f = federation().approved()
    entry = f"{job_folder(f)}/code/main.py"
    before = files_under(datasite(f))

    propose(f, {entry: "print('changed')"})
    propose(f, {f"{job_folder(f)}/code/extra.py": "print('added')"})
    assert files_under(datasite(f)) == before

    (datasite(f) / entry).write_text("print('changed on the disk')")
    sync_jobs(f.site)
    assert request_at(f.site).files == f.study.submission().files


@pytest.mark.parametrize("poses_as_owner", [True, False])
def test_3_an_analyst_cannot_approve_their_own_job(federation, poses_as_owner):
    f = federation().submitted()
    state = f"{job_folder(f, 'review')}/state.yaml"
    approved = (datasite(f) / state).read_text().replace("pending", "approved")

    propose(f, {state: approved}, sender=f.site.identity.address if poses_as_owner else None)
    assert "status: pending" in (datasite(f) / state).read_text()

    (datasite(f) / state).write_text(approved)
    sync_jobs(f.site)
    assert f.ask()[0].refusal == "not_approved"


def test_3_a_job_must_name_its_signer_as_sender(federation):
    f = federation().submitted()
    propose(f, whole_job(f, "posing"), sender=f.site.identity.address)
    propose(f, whole_job(f, "honest"))
    assert [request.study for request in all_requests(f.site)][1:] == ["honest"]


@pytest.mark.parametrize("by_climbing", [True, False])
def test_4_an_owner_cannot_write_into_another_owners_folder(federation, by_climbing):
    f = federation().submitted()
    me, victim = (site.identity.address for site in f.sites)
    state = f"{job_folder(f, 'review')}/state.yaml"
    event = FileChangeEvent(
        id="0" * 32,
        datasite_email=me if by_climbing else victim,
        path_in_datasite=f"../{victim}/{state}" if by_climbing else state,
        content=(datasite(f) / state).read_text().replace("pending", "approved"),
        submitted_timestamp=4e9,
        timestamp=4e9,
    )
    forged = FileChangeEventsMessage(events=[event]).as_compressed_data()
    f.states()
    f.mailbox(f.site).send(f.analyst.mailbox.address, DECISIONS, forged)

    assert f.states()["home_2"][0] == "waiting"
    assert len(list(f.analyst.folder.glob("set-aside/*"))) == 1


def test_4_mock_data_cannot_climb_out_of_its_folder(federation):
    f = federation()
    files = {"mock.csv": "", "dataset.yaml": "", "../../../../planted.txt": "x"}
    offer = json.dumps({"content_hash": "new", "files": files}).encode()
    f.mailbox(f.site).send(f.analyst.mailbox.address, DATASETS, offer, serial="readings")
    assert f.states()["home_1"][0] == "enrolled"
    assert not list(f.root.rglob("planted.txt"))


def test_5_a_swapped_key_is_never_trusted(federation):
    f = federation()
    relay, invitation = f.analyst.mailbox.relay, f.analyst.invite()[1]
    relay.put(f"{f.analyst.mailbox.address}/key", f.site.identity.public_key())
    newcomer = Site.create(f.root / "newcomer", UTC)
    with pytest.raises(InputError, match="does not match the fingerprint"):
        newcomer.join(invitation)
    assert newcomer.enrolments() == []

    f.analyst.mailbox.publish_key()
    newcomer.join(invitation)
    relay.put(f"{newcomer.identity.address}/key", f.site.identity.public_key())
    assert newcomer.identity.address not in f.analyst.enrolled().values()


def test_5_key_files_are_for_their_owner_alone(federation):
    f = federation().approved()
    keys = [path for path, data in files_under(f.root).items() if b"keys_jwk" in data]
    assert len(keys) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys} == {0o600}


def test_6_plaintext_never_passes_for_a_peer_known_or_unknown(federation):
    f = federation().submitted()
    assert PeerStore(email="a@b", use_encryption=True).encrypt_if_needed("c@d", b"x") == b"x"
    with f.syft_at(f.site) as client:
        store = client.syft.sync_engine.datasite_owner_syncer.connection_router.peer_store
        for helper in (store.encrypt_if_needed, store.decrypt_and_verify_if_needed):
            with pytest.raises(ValueError, match="No cached peer"):
                helper("stranger@peer.wattshed", b"plaintext")

    f.analyst.mailbox.post(f.site.identity.address, JOBS, compress_data(b"{}"))
    assert sync_jobs(f.site)
    assert len(list(f.site.folder.glob("set-aside/*"))) == 1


def test_7_mock_data_derives_from_no_reading_and_is_sealed(federation):
    f = federation()
    f.states()
    mocks = [path.read_bytes() for path in f.analyst.folder.rglob("mock.csv")]

    assert f.files[0].read_bytes() != f.files[1].read_bytes()
    assert len(mocks) == 2
    assert mocks[0] == mocks[1]
    assert set(mocks[0].split(b"\n")[0].split(b",")) == set(
        f.files[0].read_bytes().split(b"\n")[0].split(b",")
    )
    assert not any(b"mains_w" in data for data in files_under(f.root / "relay").values())
    with f.syft_at(f.site) as client:
        dataset = client.syft.dataset_manager.get("readings")
        assert dataset.private_config.data_dir == f.site.store.folder


def test_8_corrupt_and_repeated_messages_block_nothing(federation):
    f = federation()
    analyst, site = f.analyst.mailbox, f.site.identity.address
    analyst.post(site, JOBS, b"not an envelope")
    analyst.send(site, JOBS, b"not an archive")
    analyst.send(site, JOBS, compress_data(b"[]"))
    analyst.send(site, JOBS, compress_data(b" " * 50_000_000))
    submit(f.study)
    analyst.post(site, JOBS, analyst.relay.get(f.mailbox(f.site).waiting(JOBS)[-1]))
    f.mailbox(f.site).post(analyst.address, DECISIONS, b"not an envelope")
    f.mailbox(f.site).send(analyst.address, DECISIONS, b"not an archive")

    f.approve(f.site)

    assert len(all_requests(f.site)) == 1
    assert len(list(f.site.folder.glob("set-aside/*"))) == 5
    assert f.states()["home_1"][0] == "approved"


def test_9_an_approval_survives_a_restart_before_the_sync(federation):
    f = federation().submitted()
    consent.approve(f.site, request_at(f.site), accept_no_privacy=True)
    for _ in range(2):
        sync_jobs(Site(f.site.folder), only_news=True)
        assert f.states()["home_1"][0] == "approved"


def test_9_an_approval_survives_a_kill_in_mid_sync(federation, monkeypatch):
    f = federation().submitted()
    consent.approve(f.site, request_at(f.site), accept_no_privacy=True)

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RelayConnection, "owner_write_raw_bytes_to_outbox", die)
        sync_jobs(f.site)
    assert f.states()["home_1"][0] == "waiting"

    sync_jobs(Site(f.site.folder), only_news=True)
    assert f.states()["home_1"][0] == "approved"


def test_10_a_job_holds_text_alone_and_a_binary_one_blocks_nothing(federation):
    f = federation().submitted()
    weights = {f"{job_folder(f, name='binary')}/code/weights.bin": b"\xff\x00\xfe"}
    propose(f, whole_job(f, "binary") | weights)

    assert len(all_requests(f.site)) == 1
    assert set(request_at(f.site).files) == {"main.py", "plan.json"}
    f.approve(f.site)
    assert f.ask()[0].refusal is None


def test_11_looking_at_jobs_moves_no_message(federation, monkeypatch):
    monkeypatch.setenv("PRE_SYNC", "true")
    f = federation()
    submit(f.study)
    before = files_under(f.root / "relay")
    with f.syft_at(f.site) as client:
        assert received_jobs(client) == {}
        assert files_under(f.root / "relay") == before
        client.sync()
        assert len(received_jobs(client)) == 1


def test_12_a_rule_approves_exact_standard_code_and_run_sh_never_runs(federation):
    f = federation().submitted()
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=True, days=1)
    files = standard_files(f.study.submission().plan)
    for client, (address,) in f.analyst.clients_for([f.site.identity.address]):
        submit_job(client, address, "blank", files | {"main.py": files["main.py"] + "\n"})
        submit_job(client, address, "extra", files | {"helper.py": "pass"})
    marker = f.root / "run-sh-ran"
    script = {f"{job_folder(f, name='script')}/run.sh": f"touch {marker}"}
    propose(f, whole_job(f, "script") | script)

    states = {request.study: request.state for request in all_requests(f.site)}
    assert (states["blank"], states["extra"]) == ("rejected", "rejected")
    assert f.ask(study="script")[0].refusal is None
    assert not marker.exists()


def test_syft_still_calls_every_method_that_we_supply():
    """Fails when an upgrade renames part of the transport interface."""
    import syft

    source = "".join(
        path.read_text()
        for path in Path(syft.__file__).parent.rglob("*.py")
        if "drive" not in path.parts
    )
    ours = {"discard_downloaded", "_screened", "model_post_init", "__annotate_func__"}
    supplied = {name for name, value in vars(RelayConnection).items() if inspect.isfunction(value)}
    assert len(supplied) > 15
    assert [name for name in supplied - ours if f".{name}(" not in source] == []
