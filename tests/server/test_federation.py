import numpy as np
import pytest

from burnfed.server.federation import Federation, NoQuorum
from burnfed.shared.protocol.forest import PhotoCount
from burnfed.shared.protocol.messages import Reply
from tests.federations import STUDY_ID, giving, study_of

PHOTOS = {"a": 1, "b": 20, "c": 300}
either_way = pytest.mark.parametrize("masked", [False, True])


def federation_of(folder, masked, photos=PHOTOS, **rules):
    link = giving({site: {"photos": count} for site, count in photos.items()}, folder)
    study = study_of(tasks=["burn"], federation={"patience_s": 0, **rules})
    return Federation(link, study, STUDY_ID, masked=masked)


@either_way
@pytest.mark.parametrize(
    ("absurd", "reason"),
    [(np.nan, "NaN"), (1e12, "implausibly"), (-19, "implausibly"), ([1, 2], "implausibly")],
)
def test_a_site_with_an_absurd_result_is_named_and_left_out(tmp_path, masked, absurd, reason):
    federation = federation_of(tmp_path, masked, PHOTOS | {"c": absurd})
    answer = federation.sum(PhotoCount())
    assert (answer["photos"], answer.sites) == (21, ("a", "b"))
    assert reason in federation.left_out["c"]


@either_way
def test_a_reply_of_the_wrong_length_is_named_and_left_out(tmp_path, masked):
    federation = federation_of(tmp_path, masked)
    federation.link.altered = lambda site, _, reply: [
        reply.model_copy(update={"term": bytes(reply.term) + b"\0"}) if site == "b" and reply.term else reply
    ]
    assert federation.sum(PhotoCount())["photos"] == 301
    assert "bytes in place of" in federation.left_out["b"]


def test_the_entrance_checks_bounds_itself(tmp_path):
    federation = federation_of(tmp_path, masked=False)
    forged = (2_000_000).to_bytes(3, "little")
    federation.link.altered = lambda site, _, reply: [
        reply.model_copy(update={"term": forged} if site == "a" else {})
    ]
    assert federation.sum(PhotoCount())["photos"] == 320


@either_way
def test_stale_and_repeated_replies_are_never_counted(tmp_path, masked):
    federation = federation_of(tmp_path, masked)
    stale = Reply(request_id="0" * 32, outcome="done", term=(5).to_bytes(3, "little"))
    federation.link.altered = lambda site, _, reply: [stale, reply, reply]
    assert federation.sum(PhotoCount())["photos"] == 321


@either_way
@pytest.mark.parametrize("failing", [{"b", "c"}, {"a", "b", "c"}])
def test_a_lone_survivor_or_none_makes_no_sum(tmp_path, masked, failing):
    federation = federation_of(tmp_path, masked, quorum=0.01)
    federation.link.lost = lambda site, *_: site in failing
    with pytest.raises(NoQuorum, match=r"of the 2 sites needed(.|\n)*c: it is offline"):
        federation.sum(PhotoCount())


@either_way
def test_a_round_without_quorum_is_asked_again_when_sites_return(tmp_path, masked):
    federation = federation_of(tmp_path, masked, quorum=1, patience_s=30)
    misses = iter([True])
    federation.link.lost = lambda site, *_: site == "c" and next(misses, False)
    assert federation.sum(PhotoCount())["photos"] == 321


def test_a_share_of_the_sites_is_drawn_by_seed(tmp_path):
    federation = federation_of(tmp_path, False, dict.fromkeys("abcdefgh", 1))
    first, again = (federation.sum(PhotoCount(), share=0.5).sites for _ in range(2))
    assert len(first) == 4
    assert first == again
