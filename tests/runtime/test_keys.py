import shutil
import stat

import numpy as np
import pytest

from helpers import run
from kaadar.errors import HandshakeError, KaadarError, SettingError


@pytest.fixture
def closed(serve, keys):
    return serve("--key", keys / "server.key_secret", "--allow", keys / "allowed")


def pair(keys, client="allowed/client", server="server"):
    return {"key": keys / f"{client}.key_secret", "server_key": keys / f"{server}.key"}


def test_keygen_keeps_the_secret_private_and_never_overwrites(tmp_path):
    run("keygen", tmp_path / "mast.1")
    assert stat.S_IMODE((tmp_path / "mast.1.key_secret").stat().st_mode) == 0o600
    assert "secret-key" not in (tmp_path / "mast.1.key").read_text()
    assert "exists already" in run("keygen", tmp_path / "mast.1", code=1).stderr


def test_an_allowed_key_can_send_subscribe_and_use_the_commands(
    face, closed, keys, chips, tmp_path
):
    with (
        face.Subscriber(closed.decisions, **pair(keys)) as subscriber,
        face.Client(closed.frames, **pair(keys)) as client,
    ):
        assert client.classify(chips[0]) == subscriber.receive(timeout=10)
    np.save(tmp_path / "chips.npy", chips[:2])
    options = ["--key", pair(keys)["key"], "--server-key", pair(keys)["server_key"]]
    assert (
        "sent 2 frames"
        in run("send", tmp_path / "chips.npy", "--to", closed.frames, *options).stdout
    )
    assert "healthy" in run("status", closed.frames, *options).stdout


@pytest.mark.parametrize(
    ("choose", "cause"),
    [
        (lambda keys: pair(keys, client="stranger"), "does not allow this client's key"),
        (lambda keys: pair(keys, server="stranger"), "server key is wrong"),
        (lambda keys: {}, "needs keys"),
    ],
)
def test_the_wrong_keys_are_told_so_on_both_sockets(face, closed, keys, chips, choose, cause):
    with (
        face.Client(closed.frames, **choose(keys)) as client,
        pytest.raises(HandshakeError, match=cause),
    ):
        client.classify(chips[0])
    with pytest.raises(HandshakeError, match=cause):
        face.Subscriber(closed.decisions, **choose(keys))


def test_keys_for_a_server_without_any_are_told_so(face, server, keys, chips):
    with (
        face.Client(server.frames, **pair(keys)) as client,
        pytest.raises(HandshakeError, match="no keys"),
    ):
        client.classify(chips[0])


def test_a_key_added_to_the_folder_works_without_a_restart(face, closed, keys, chips):
    (keys / "allowed" / "broken.key").write_text("not a key")
    with face.Client(closed.frames, **pair(keys, client="stranger")) as client:
        with pytest.raises(HandshakeError):
            client.classify(chips[0])
        shutil.copy(keys / "stranger.key", keys / "allowed")
    with face.Client(closed.frames, **pair(keys, client="stranger")) as client:
        assert client.classify(chips[0]).nearest == "car"


@pytest.mark.parametrize("socket", ["frames", "decisions"])
def test_listening_beyond_loopback_needs_keys(serve, socket):
    with pytest.raises(KaadarError, match="--insecure"):
        serve(**{socket: "tcp://*:*"})


def test_half_of_the_keys_is_an_error(face, serve, keys):
    with pytest.raises(KaadarError, match="both --key and --allow"):
        serve("--key", keys / "server.key_secret")
    with pytest.raises(SettingError, match="both"):
        face.Client(key=keys / "stranger.key_secret")
    with pytest.raises(SettingError, match="holds no secret key"):
        face.Client(key=keys / "stranger.key", server_key=keys / "server.key")
