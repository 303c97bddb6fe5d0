import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import WINDOW, clip, request
from kaadar import Classifier
from kaadar.server import streams
from kaadar.server.engine import Engine
from kaadar.server.sources.requests import read_request
from kaadar.wire import protocol

A, B = (b"a",), (b"b",)
SYNC = msgpack.packb({"v": 1, "op": "sync"})
ONES = np.ones((64, 64), np.uint8)


def make_engine(classifier, **options):
    return Engine(classifier, idle_seconds=60, **options)


@pytest.fixture
def engine(classifier):
    return make_engine(classifier)


def turn(engine, *messages, now=0.0):
    """The replies as a peer would decode them. A bare message comes from connection A."""
    routed = [message if isinstance(message, tuple) else (A, message) for message in messages]
    replies = engine.answer([read_request(*each) for each in routed], now, 1000.0)
    engine.results = engine.conclude()
    return [msgpack.unpackb(protocol.encode(reply)) for _, reply in replies]


def states(answers):
    return [decision["state"] for answer in answers for decision in answer["decisions"]]


def test_a_decision_has_the_documented_keys(engine, chips, classifier):
    (answer,) = turn(engine, request(chips[0], seq=7, time=12.5, later_addition=[1, {"x": 2}]))
    (local,) = classifier.classify(chips[:1])
    assert answer == {
        "v": 1,
        "decisions": [
            {
                "stream": "s", "seq": 7, "time": 12.5, "state": "known", "label": "car",
                "nearest": "car", "novelty": local.novelty, "confidence": local.confidence,
                "model": classifier.id,
            }
        ],
    }  # fmt: skip


@pytest.mark.parametrize("dtype", list(protocol.ITEM_BYTES))
def test_every_type_gives_the_same_decision(engine, chips, dtype):
    levels = np.round(chips[60] * (120 / chips[60].max()))
    plain, other = turn(engine, request(levels), request(levels.astype(dtype), seq=1))
    assert other["decisions"][0]["novelty"] == plain["decisions"][0]["novelty"]


BAD = [
    (b"", "malformed", "truncated"),
    (b"\xc1", "malformed", "opcode"),
    (msgpack.packb([1, 2]), "malformed", "array"),
    (msgpack.packb({"v": 1, "stream": "s"}), "malformed", "lacks seq, dtype, shape, data"),
    (b"\x82\xa1v\x01\xa1x" + b"\x91" * 2_000_000 + b"\x00", "malformed", "nested"),
    (b"\x82\xa1v\x01\xa6stream\xa2\xff\xfe", "malformed", "valid"),
    (request(ONES, v=2), "version", "not 2"),
    (request(ONES, v=2, shape="new"), "version", "not 2"),
    (request(ONES, seq=-1), "malformed", "seq"),
    (request(ONES, seq=2**64 - 1), "malformed", "seq"),
    (request(ONES, time=float("nan")), "malformed", "finite"),
    (request(ONES, sender="x" * 200), "malformed", "sender"),
    (request(ONES, stream="a/b"), "stream", "'a/b'"),
    (request(ONES, stream=""), "stream", "1 to 128"),
    (request(ONES, stream="x" * 129), "stream", "1 to 128"),
    (request(ONES, dtype="object"), "dtype", "'object'"),
    (request(ONES, shape=[32, 128]), "shape", "1x32x128"),
    (request(ONES, shape=[64, 0]), "shape", "64x0"),
    (request(ONES, shape=[2**40, 2**40]), "data", "4096 bytes"),
    (request(ONES, count=2), "data", "needs 8192"),
    (request(ONES, count=0), "count", "got 0"),
    (request(ONES, count=1025), "count", "got 1025"),
    (request(ONES, data=bytes(protocol.MAX_MESSAGE_BYTES)), "too_large", "limit is 2100000"),
    (msgpack.packb({"v": 1, "op": "load", "path": "other.onnx"}), "op", "'load'"),
]


@pytest.mark.parametrize(("message", "code", "words"), BAD, ids=[bad[2] for bad in BAD])
def test_a_bad_message_gets_its_error_and_spares_its_batch(engine, chips, message, code, words):
    good = [(B, request(chips[seq * 60], stream="good", seq=seq)) for seq in (0, 1)]
    before, error, after = turn(engine, good[0], message, good[1])
    assert error["error"]["code"] == code
    assert words in error["error"]["message"]
    assert [answer["decisions"][0]["nearest"] for answer in (before, after)] == ["car", "carrier"]


def test_an_error_is_sent_even_without_reply_and_says_where(engine):
    quiet, bad = request(ONES, reply=False), request(ONES, seq=9, shape="x", reply=False)
    (answer,) = turn(engine, quiet, bad)
    assert (answer["stream"], answer["seq"]) == ("s", 9)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(protocol.Request.__struct_fields__), VALUES, max_size=3))
def test_any_values_get_an_answer_in_order(classifier, keys):
    engine = make_engine(classifier, max_age=1)
    answers = turn(
        engine, request(ONES, **{**keys, "reply": True}), request(ONES, stream="z", seq=5)
    )
    assert len(answers) == 2
    assert answers[1]["decisions"][0]["seq"] == 5


@given(st.integers(0, 60), st.binary(min_size=1, max_size=4))
def test_any_damage_to_the_header_is_survived(classifier, position, noise):
    message = request(ONES)
    damaged = message[:position] + noise + message[position + len(noise) :]
    assert states(turn(make_engine(classifier), damaged, request(ONES, stream="z"))[-1:]) == [
        "unknown"
    ]


def test_frames_in_one_message_are_numbered_and_refused_alone(engine, chips):
    frames = chips[:3].copy()
    frames[1, 0, 0] = np.nan
    answer, counts = turn(engine, request(frames, shape=[64, 64], count=3, seq=10), SYNC)
    assert [d["seq"] for d in answer["decisions"]] == [10, 11, 12]
    assert [d["nearest"] for d in answer["decisions"]] == ["car", None, "car"]
    assert counts == {"v": 1, "decided": 2, "refused": 1, "shed": 0}


def test_the_counters_match_what_was_sent_and_answered(classifier, chips):
    engine, spoiled = make_engine(classifier, max_age=0.5), chips[:3].copy()
    spoiled[1, 0, 0] = np.inf
    turn(engine, request(spoiled, shape=[64, 64], count=3, time=0.0))
    late = request(chips[:2], shape=[64, 64], count=2, seq=3, time=0.0)
    small = request(chips[:4, :8], shape=[8, 64], count=4, stream="other")
    turn(engine, late, small, b"junk", msgpack.packb({"v": 1, "op": "dance"}), now=2)
    total = engine.ledger.total
    assert (total.received, total.decided, total.refused, total.shed) == (10, 2, 6, 2)
    assert total.bad_messages == 3


def test_frames_that_the_model_fails_on_are_refused_and_counted(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engine.scorer, "score", lambda *_: 1 / 0)
        assert states(turn(engine, request(ONES), request(ONES, seq=1))) == ["refused"] * 2
    assert engine.ledger.total.refused == 2
    assert engine.failure == "the model failed: division by zero"
    engine.swap(engine.scorer, 0.0)
    assert engine.failure is None


def test_sync_counts_only_its_own_connection(engine):
    counts = turn(engine, request(ONES, reply=False), (B, b"junk"), SYNC, (B, SYNC))[1:]
    assert [(each["decided"], each["refused"]) for each in counts] == [(1, 0), (0, 1)]


def test_merged_answers_keep_their_order_around_an_error(engine):
    first, second, third = (request(ONES, seq=seq, merge=True) for seq in range(3))
    answers = turn(engine, first, second, b"junk", third)
    assert [len(answer.get("decisions", ())) for answer in answers] == [2, 0, 1]
    assert [len(result.decisions) for result in engine.results] == [3]


def test_gaps_in_seq_are_counted(engine):
    turn(engine, *(request(ONES, seq=seq) for seq in (5, 6, 9, 0, 2)))
    assert engine.ledger.total.lost == engine.streams.by_name["s"].lost == 3


def test_a_new_sender_restarts_a_stream_and_the_old_one_is_told(motion_file):
    engine, frames = make_engine(Classifier(motion_file)), clip("closer", 100)
    old = [request(frames[seq], seq=seq, sender="old") for seq in range(WINDOW)]
    new = request(frames[WINDOW], seq=WINDOW, sender="new")
    *answers, back = turn(engine, *old, new, request(frames[9], seq=9, sender="old"))
    assert [state == "filling" for state in states(answers)[-3:]] == [True, False, True]
    assert back["error"]["code"] == "name_in_use"
    assert states(turn(engine, request(frames[9], seq=9, sender="old"), now=11)) == ["filling"]


def test_interleaved_streams_keep_their_own_windows(motion_file):
    engine = make_engine(Classifier(motion_file))
    clips = {move: clip(move, 100)[2:-2] for move in ("closer", "further")}
    messages = [request(clips[m][seq], stream=m, seq=seq) for seq in range(WINDOW) for m in clips]
    assert [a["decisions"][0]["nearest"] for a in turn(engine, *messages)[-2:]] == list(clips)


@pytest.mark.parametrize("clock", [0.0, 1e9, -3600.0])
def test_stale_frames_are_shed_whatever_the_senders_clock_says(classifier, clock):
    engine = make_engine(classifier, max_age=0.5)
    times = [(0, 0), (1, 1.4), (2, 2.6), (3, 3.1)]  # sent, then received
    answers = [
        turn(engine, request(ONES, seq=seq, time=clock + sent), now=received)[0]
        for seq, (sent, received) in enumerate(times)
    ]
    assert states(answers) == ["unknown", "unknown", "shed", "unknown"]
    assert engine.ledger.total.shed == 1


def test_a_stream_that_is_all_shed_is_a_problem_until_a_frame_is_fresh(classifier):
    engine = make_engine(classifier, max_age=0.5)
    for seq, now in enumerate([0, 2, 2, 2]):
        turn(engine, request(ONES, seq=seq, time=0.1 * seq), now=now)
    (problem,) = engine.faults.problems(2)
    assert "3 frames" in problem
    assert "--max-age" in problem
    turn(engine, request(ONES, seq=4, time=2.0), now=2)
    assert engine.faults.problems(2) == []


@pytest.mark.parametrize(
    "bad", [{"shape": [8, 8]}, {"dtype": "text"}, {"time": "now"}, {"data": bytes(5_000_000)}]
)
def test_refused_frames_are_not_also_lost(engine, bad):
    turn(engine, request(ONES), request(ONES, seq=1, count=3, **bad), request(ONES, seq=4))
    assert (engine.ledger.total.refused, engine.ledger.total.lost) == (3, 0)


def test_a_repeated_serial_is_a_resend_and_a_new_one_is_a_restart(engine, chips):
    first, restarted = (request(chips[n], sender="x", serial=n) for n in (0, 199))
    answers = turn(engine, first, (B, first), (B, restarted), first)
    assert [a["decisions"][0]["nearest"] for a in answers] == ["car", "car", "truck", "car"]
    assert (engine.ledger.total.decided, engine.ledger.total.resent) == (2, 2)
    answers = turn(engine, request(ONES, sender="x", serial=200, answered=200), first)
    assert answers[1]["error"]["code"] == "resent"


def test_silence_is_announced_once_and_the_label_again_after_it(engine, chips):
    def events_at(now, **options):
        engine.sweep(now, 1000.0, **options)
        return [event for result in engine.conclude() for event in result.events]

    for seq in range(6):
        turn(engine, request(chips[seq], seq=seq), now=seq / 10)
    assert events_at(2) == events_at(9, listening_since=8) == []
    (event,) = events_at(3)
    assert event.silent
    assert (event.state, event.label, event.previous) == ("unknown", None, "car")
    assert events_at(4) == []
    turn(engine, *(request(chips[seq], seq=seq) for seq in range(6, 12)), now=5)
    assert [(e.label, e.silent) for result in engine.results for e in result.events] == [
        ("car", False)
    ]


def test_streams_are_limited_and_idle_ones_make_room(engine, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAMS", 2)
    answers = turn(engine, *(request(ONES, stream=name) for name in "xyz"))
    assert answers[2]["error"]["code"] == "too_many_streams"
    engine.sweep(61, 1000.0)
    assert [result.stream for result in engine.conclude() if result.events[0].silent] == ["x", "y"]
    assert (
        states(turn(engine, request(ONES, stream="z"), request(ONES, stream="x")))
        == ["unknown"] * 2
    )


def test_a_swap_keeps_the_stable_label(engine, chips, other_onnx_file):
    turn(engine, *(request(chips[seq], seq=seq) for seq in range(6)))
    engine.swap(Classifier(other_onnx_file), 0.0)
    turn(engine, *(request(chips[seq], seq=seq) for seq in range(6, 12)))
    assert engine.ledger.total.events == 1
