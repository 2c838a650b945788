"""Storage, atomic writes, compressed files, addresses without their passwords, and text for the terminal."""
