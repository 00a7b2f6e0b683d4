"""Real federations for `stream.py` and `drills.py`, with each host in a network namespace."""
