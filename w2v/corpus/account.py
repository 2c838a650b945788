"""The account of a corpus: what was read, and how much of it is trained on."""

from dataclasses import dataclass

FIRST_TOKENS = 20
"""The most tokens of the first line that an account shows."""


@dataclass(frozen=True)
class Account:
    """The figures of one encoding. The cache and `Model.info` keep them, so they are a stored format."""

    files: int
    passed_over: str
    """A short list of the other files, which are empty or hold no corpus text."""
    rows: int
    empty_rows: int
    """How many of `rows` have no text. In a log, they are those without a user or an item."""
    tokens: int
    kept_tokens: int
    """How many of `tokens` are words of the vocabulary. Neither figure counts the holdout."""
    words: int
    kept_words: int
    """How many of the distinct `words` are in the vocabulary."""
    first_line: list[str]
    """The first tokens, before phrases are joined and rare words are dropped."""
    warnings: list[str]
    columns: str = ""
    """The roles of a table and their chosen columns."""

    def sentences(self, noun: str = "word") -> list[str]:
        """The figures and the first line, for the terminal and the report. `noun` is what a key is called."""
        files = ""
        if self.files:
            passed_over = f" (passed over: {self.passed_over})" if self.passed_over else ""
            files = f"{self.files:,} file{'s' if self.files > 1 else ''}{passed_over}, "
        empty = f" ({self.empty_rows:,} empty)" if self.empty_rows else ""
        return [
            f"Corpus: {files}{self.rows:,} rows{empty}, {self.tokens:,} tokens, {self.words:,} {noun}s",
            *([f"Columns: {self.columns}"] if self.columns else []),
            f"Kept: {self.kept_tokens:,} tokens ({self.kept_share:.1%}), {self.kept_words:,} {noun}s",
            f"First line: {' | '.join(self.first_line)}",
        ]

    @property
    def kept_share(self) -> float:
        return self.kept_tokens / self.tokens
