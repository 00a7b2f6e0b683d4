"""The ServerApp: wires the parts, runs the red team and keeps the run folder."""
