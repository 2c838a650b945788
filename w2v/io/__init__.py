"""Storage, atomic writes, addresses without their passwords, and the terminal."""
