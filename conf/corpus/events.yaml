# A log with one event a row. KIND_PRESETS in w2v/config/settings.py has its defaults.
kind: events
