"""CURVE key files, in ZeroMQ's own certificate format."""

import os
import stat
import struct
import tempfile
from pathlib import Path

import zmq.auth
from zmq.utils import z85

from kaadar.errors import SettingError

KeyFile = str | Path


def generate(name: Path) -> tuple[Path, Path]:
    """Write NAME.key, to hand out, and NAME.key_secret, which only its owner can read."""
    public, secret = (name.with_name(name.name + suffix) for suffix in (".key", ".key_secret"))
    for path in (public, secret):
        if path.exists():
            raise SettingError(f"{path} exists already, and a replaced key is lost for good")
    name.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=name.parent) as private:  # mode 700 from the start
        made_public, made_secret = zmq.auth.create_certificates(private, "new")
        os.chmod(made_secret, 0o600)
        os.replace(made_secret, secret)
        os.replace(made_public, public)
    return public, secret


def read_public(path: KeyFile) -> bytes:
    return _read(path)[0]


def read_pair(path: KeyFile) -> tuple[bytes, bytes]:
    public, secret = _read(path)
    if secret is None:
        raise SettingError(f"{path} holds no secret key; give the .key_secret file")
    return public, secret


def _read(path: KeyFile) -> tuple[bytes, bytes | None]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("reading a pipe would wait for ever")
        public, secret = zmq.auth.load_certificate(path)
        if any(len(z85.decode(key)) != 32 for key in (public, secret or public)):
            raise ValueError("a key has 32 bytes")
    except OSError as error:
        raise SettingError(f"cannot read the key file {path}: {error.strerror or error}") from error
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise SettingError(f"{path} is not a key file from `kaadar keygen`") from error
    return public, secret
