"""The ways to run a policy: a compiled CartPole, compiled MuJoCo steps, and any Gymnasium task."""
