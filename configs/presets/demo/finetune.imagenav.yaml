agent: {image_size: 32, camera_height: 32, compression_size: 512}
optimiser: {lr: 1.0e-3}
ppo: {normalise_advantages: true}
max_episode_steps: 100
steps: 102400
