"""Readers and writers of other tools' vector files. They work on plain tables, and know no queries."""
