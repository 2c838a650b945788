"""The version of w2v. The package's metadata reads it from here."""

__version__ = "0.2.0"
