"""Policies, rollouts, REINFORCE and PPO. Knows nothing of Flower or the games."""
