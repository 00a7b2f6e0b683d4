"""Real federations: the machines' folders, the processes that run from them, and jobs."""
