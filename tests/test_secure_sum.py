from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Federation, maskers, request_at, write_hourly

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.release import refuse
from wattshed.datasites.runner import Runner
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator import rounds
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.summing import Summing
from wattshed.protocol import shamir
from wattshed.protocol.errors import InputError
from wattshed.protocol.masking import GROUP, real_numbers
from wattshed.protocol.secure_sum import MASKED, SEALED, SHARES, SHORT, SURVIVORS, Member, Sum
from wattshed.protocol.tensors import shapes_of, to_bytes

SECURE = {"secure_sum": True}


def group_of(size, question=b"1"):
    each, keys = maskers(size)
    return [Member(masker, keys, question, 3) for masker in each]


def answer_of(rng):
    return {
        "change/a": rng.normal(0, 100, (3, 2)),
        "size": np.array(7.0),
        "sums": rng.normal(0, 1, 4) * [1e-3, 1, 1e9, 1e17],
    }


def summed(members, answers, places):
    total = Sum(len(members), 3, shapes_of(answers[0]))
    for place in places:
        total.add(place, members[place].masked(answers[place]))
    return total


@given(st.integers(0, 2**16), st.integers(3, 16))
def test_changes_in_half_the_bits_add_up_and_never_wrap_round(seed, size):
    rng, members = np.random.default_rng(seed), group_of(size)
    answers = [answer_of(rng) for _ in members]
    total = Sum(size, 3, shapes_of(answers[0]), short=True)
    for place, (member, answer) in enumerate(zip(members, answers, strict=True)):
        total.add(place, member.masked(answer, short=True))
    shares = {n: one.shares(total.opening_for(n)) for n, one in enumerate(members)}
    for name, found in total.opened(shares).items():
        expected = sum(one[name] for one in answers)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=size / 2000)
    with pytest.raises(ValueError, match="too large"):
        members[0].masked({"change/a": np.array([2.0**21 / size])}, short=True)


@given(st.integers(0, 2**16), st.integers(3, 16), st.data())
def test_the_sum_survives_a_third_leaving_at_either_step_and_no_more(seed, size, data):
    rng, members = np.random.default_rng(seed), group_of(size)
    answers, order = [answer_of(rng) for _ in members], rng.permutation(size).tolist()
    spare = min(size // 3, size - 3)
    survivors = order[data.draw(st.integers(0, spare)) :]
    total = summed(members, answers, survivors)
    shares = {n: members[n].shares(total.opening_for(n)) for n in order[spare:]}

    for name, found in total.opened(shares).items():
        np.testing.assert_allclose(
            found, sum(answers[n][name] for n in survivors), rtol=1e-12, atol=1e-5
        )
    assert total.opened({n: shares[n] for n in order[spare + 1 :]}) is None
    short = summed(members, answers, order[spare + 1 :])
    assert not short.can_open
    with pytest.raises(ValueError, match="too few"):
        members[order[-1]].shares(short.opening_for(order[-1]))


def test_no_share_is_given_that_would_open_one_answer_or_a_late_one():
    members, rng = group_of(6), np.random.default_rng(0)
    answers = [answer_of(rng) for _ in members]
    total = summed(members, answers, range(1, 6))
    given = members[1].shares(total.opening_for(1))[SHARES].any(axis=2)
    assert given.tolist() == [[n > 0 and peer in (0, n) for peer in range(6)] for n in range(6)]
    everyone = sum(member.masked(one)[MASKED] for member, one in zip(members, answers, strict=True))
    assert np.abs(real_numbers(everyone)).min() > 1e4, "self masks outlast the pairwise ones"


def test_a_survivor_cannot_be_made_up_or_carried_over_from_another_question():
    answers = [answer_of(np.random.default_rng(0))] * 4
    members = group_of(4)
    opening = summed(members, answers, range(3)).opening_for(0)
    elsewhere = summed(group_of(4, b"2"), answers, range(3)).opening_for(0)
    for forged in (opening | {SURVIVORS: np.ones(4, bool)}, opening | {SEALED: elsewhere[SEALED]}):
        with pytest.raises(ValueError, match="not its own"):
            members[0].shares(forged)


@given(st.integers(0, shamir.PRIME - 1), st.integers(2, 4))
def test_enough_shares_give_the_secret_and_fewer_do_not(secret, needed):
    shares = shamir.shares_of(secret, needed=needed, holders=5, seed=b"seed")
    for count in (needed - 1, needed):
        for holders in combinations(range(5), count):
            weights = shamir.recovery_weights(holders)
            found = sum(w * shares[n] for w, n in zip(weights, holders, strict=True)) % shamir.PRIME
            assert (found == secret) == (count == needed)


def study_in(root, homes, **plan):
    root.mkdir(exist_ok=True)
    files = [write_hourly(root / "data" / f"home_{n:02}.csv", n) for n in range(homes)]
    return Federation(
        root, files=files, **{"task": "forecast", "federation": SECURE} | plan
    ).approved()


def answered(results):
    return [one.sites_answered for one in results.rounds]


def test_it_matches_the_plain_average_in_groups_of_at_most_sixteen(tmp_path, monkeypatch):
    plan, sizes, answers = (
        {"training": {"rounds": 1, "fine_tune_steps": 0}},
        set(),
        Exchange.answers,
    )
    plain = study_in(tmp_path / "plain", 17, federation={}, **plan)
    expected = plain.run()

    def noting(exchange, questions):
        for label, answer in answers(exchange, questions):
            if questions[0].header.kind != "finish":
                sizes.update(len(one.tensors[GROUP]) for one in questions)
                assert answer.keys() in ({MASKED, SHORT, SEALED}, {SHARES})
            yield label, answer

    monkeypatch.setattr(Exchange, "answers", noting)
    results = (secure := study_in(tmp_path / "secure", 17, **plan)).run()
    assert (answered(results), sizes) == ([17], {8, 9})
    for name, weights in plain.study.models(1)[0].items():
        np.testing.assert_allclose(secure.study.models(1)[0][name], weights, rtol=0, atol=1e-5)
    assert results.scores["shared"].error == pytest.approx(
        expected.scores["shared"].error, abs=1e-4
    )


class Leaving(Runner):
    """Fails the queries that `when` picks."""

    def __init__(self, site, when):
        super().__init__(site)
        self.when = when

    def _answer(self, mailbox, query):
        if self.when(query.header):
            return refuse(self.site, mailbox, query, "failed")
        return super()._answer(mailbox, query)


def leaving(f, *whens):
    return [*map(Leaving, f.sites, whens, strict=False), *map(Runner, f.sites[len(whens) :])]


def in_round_1(opening):
    return lambda header: (header.kind, header.round, header.opening) == ("train", 1, opening)


@pytest.mark.parametrize(
    ("whens", "counts"),
    [
        ([in_round_1(False), in_round_1(True)], [5, 6]),
        ([in_round_1(False)] * 3, [3, 6]),
    ],
    ids=["one at each step", "half, so the rest regroup"],
)
def test_a_round_goes_on_without_sites_that_drop_out(tmp_path, whens, counts):
    f = study_in(tmp_path, 6)
    assert answered(f.run(leaving(f, *whens))) == counts


@pytest.mark.parametrize(("homes", "share", "leavers"), [(6, 1, 3), (5, 0.6, 1)])
def test_a_round_whose_sum_is_lost_is_skipped_also_after_a_kill(
    tmp_path, monkeypatch, homes, share, leavers
):
    f, gone = study_in(tmp_path, homes, federation=SECURE | {"site_share": share}), set()

    def from_the_opening_on(site):
        def leaves(header):
            if header.opening and len(gone) < leavers:
                gone.add(site.name)
            return header.round == 1 and site.name in gone

        return leaves

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rounds, "validation_error", lambda *_: 1 / 0)
        f.run(leaving(f, *map(from_the_opening_on, f.sites)))
    assert [one.number for one in f.run().rounds] == [2]
    assert any("Round 1 is skipped" in line for line in f.study.progress().notices)


@pytest.mark.parametrize("kind", ["train", "validate", "score"])
def test_a_kill_after_the_opening_loses_nothing_whoever_answers_next_time(
    tmp_path, monkeypatch, kind
):
    f, opened = study_in(tmp_path, 4, training={"rounds": 1}), Summing._open

    def killed(summing, *arguments):
        assert summing.questions[0].header.kind != kind, "killed"
        opened(summing, *arguments)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="killed"):
        patch.setattr(Summing, "_open", killed)
        f.run(leaving(f, lambda header: header.kind == kind))
    results = f.run()
    assert answered(results) == [3 if kind == "train" else 4]
    assert results.rounds[0].validation_error
    assert len(results.scored) == (3 if kind == "score" else 4)


@pytest.mark.parametrize(("revoking", "failing", "left"), [(2, 0, 4), (0, 1, 5)])
def test_clusters_left_too_small_for_a_sum_share_one(tmp_path, revoking, failing, left):
    files = [write_hourly(tmp_path / "data" / f"home_{n}.csv", n % 2 * 12) for n in range(6)]
    plan = {"task": "forecast", "federation": SECURE, "clustering": {"method": "clustered"}}
    f, after = Federation(tmp_path, files=files, **plan).approved(), []

    def between(done):
        after.append(f.study.models(done.number))
        for site in f.sites[:revoking] if done.number == 1 else ():
            consent.revoke(site, request_at(site))
            sync_jobs(site)

    runners = leaving(f, *[lambda header: (header.kind, header.round) == ("train", 2)] * failing)
    assert answered(f.run(runners, between)) == [6, left]
    one, other = (after[1][n]["output.bias"] - after[0][n]["output.bias"] for n in (0, 1))
    assert one.any()
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_two_sites_are_never_summed(federation):
    f = federation(homes=3, mains_only=1, federation=SECURE).approved()
    with pytest.raises(InputError, match=r"needs 3 approving sites .*min_group.* and has 2"):
        f.run()
    assert b"opening" not in b"".join(f.study.recorded_lines())


def test_late_scores_wait_until_three_can_be_summed(tmp_path):
    f = study_in(tmp_path, 6, training={"rounds": 1})
    for site in f.sites[3:]:
        consent.revoke(site, request_at(site))
    counts = [len(f.run().scored)]
    for site in f.sites[3:]:
        f.approve(site)
        counts.append(len(f.run().scored))
    assert counts == [3, 3, 3, 6]


def test_a_site_refuses_a_group_that_the_plan_does_not_allow_and_opens_once(tmp_path):
    f = study_in(tmp_path, 1, federation=SECURE | {"min_group": 4})
    weights, (others, keys) = starting_weights(f.study.submission().plan), maskers(17)
    keys[0] = f.mask_key
    for group in (
        {},
        *({GROUP: keys[rows]} for rows in ([0, 1, 2], [0, 1, 2, 2], [1, 2, 3, 4], range(17))),
    ):
        assert f.ask(weights=weights | group)[0].refusal == "outside_plan"

    group, question = {GROUP: keys[:6]}, f"{f.study.submission().name} train 1 ".encode()
    own = f.ask(weights=weights | group)[1]
    assert to_bytes(f.ask(weights=weights | group, attempt=2)[1]) == to_bytes(own)
    sealed = [
        own,
        *(Member(one, keys[:6], question, 4).masked({"x": np.zeros(1)}) for one in others[1:6]),
    ]

    def refusal_to_open(survivors):
        opening = {
            SURVIVORS: np.arange(6) < survivors,
            SEALED: np.array([one[SEALED][0] for one in sealed]),
        }
        return f.ask(weights=opening | group, opening=True)[0].refusal

    assert list(map(refusal_to_open, (3, 5, 5, 6))) == [
        "outside_plan",
        None,
        None,
        "already_answered",
    ]
    assert f.ask(weights=weights | {GROUP: keys[:5]})[0].refusal == "already_answered"
