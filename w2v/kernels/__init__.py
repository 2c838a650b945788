"""The steps of the fused engine, which compute gradients and apply them in one pass. Start with `step.py`."""
