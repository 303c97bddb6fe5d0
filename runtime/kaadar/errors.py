"""What can go wrong for a reason that the user can mend. Anything else is a bug."""


class KaadarError(Exception):
    """The base of every error that kaadar raises on purpose."""


class FrameError(KaadarError, ValueError):
    """Frames have a shape or type that the model does not take."""


class SceneError(FrameError):
    """A frame is so large that it must be a whole scene, which is scanned and not cropped."""


class DataError(KaadarError, ValueError):
    """A data file or data set cannot be read or learnt from."""


class ModelError(KaadarError):
    """A checkpoint or model file cannot be loaded or made."""


class SettingError(KaadarError, ValueError):
    """An option has a value that cannot work."""


class HarmError(KaadarError):
    """A change would make a model worse by more than is allowed without force."""


class RefusedError(KaadarError):
    """The server does not accept a request. `code` is one of the protocol's error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class NoAnswerError(KaadarError, TimeoutError):
    """The server did not answer in time. `undelivered` frames are not confirmed."""

    def __init__(self, message: str, undelivered: int = 0) -> None:
        super().__init__(message)
        self.undelivered = undelivered


class HandshakeError(KaadarError, ConnectionError):
    """The server was reached, but the two sides' keys do not fit."""
