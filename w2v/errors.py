"""Errors that a user can act on. The commands print their message alone, without a traceback."""


class W2VError(Exception):
    """Base of every error that w2v raises on purpose."""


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
