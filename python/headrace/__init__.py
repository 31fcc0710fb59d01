"""Reinforcement learning for agents."""
