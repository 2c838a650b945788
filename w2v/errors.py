"""Errors that a user can act on. The commands print their message alone, without a traceback."""


class W2VError(Exception):
    """Base of every error that w2v raises on purpose."""

    def __str__(self) -> str:
        """The message, escaped as `repr` does it, since a traceback would print control characters raw."""
        message = super().__str__()
        return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)


class SettingsError(W2VError, ValueError):
    """A setting is wrong, or cannot be met by this machine or cluster."""


class CorpusError(W2VError, ValueError):
    """The corpus cannot be read, or leaves nothing to train on."""


class FormatError(W2VError, ValueError):
    """A model, vector or benchmark file is damaged, or a format cannot hold what is to be written."""


class DivergedError(W2VError, ArithmeticError):
    """Training blew up."""


class KeyEncodingError(FormatError):
    """A key of a vector file is not in the encoding that it is read with."""
