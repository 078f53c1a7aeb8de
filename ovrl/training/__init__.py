"""Devices, checkpoints and pre-emption; rollouts and PPO."""
