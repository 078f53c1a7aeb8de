optimiser: {lr: 5.0e-4}
ppo: {normalise_advantages: true}
max_episode_steps: 200
steps: 600000
