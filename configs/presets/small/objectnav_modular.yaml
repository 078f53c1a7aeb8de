# Meant for a few minutes of an H100. It has not been timed on one.
model: resnet_mini
steps: 150000
lr: 5.0e-4
agent: {camera_height: 192, map_pixels: 96, map_channels: 16, points_per_frame: 512, points: 512, cloud_size: 256, hidden_size: 128}
batch: {environments: 32, rollout: 5, minibatches: 2, scene_steps: 0}
ppo: {epochs: 3, discount: 0.7, gae_lambda: 0.8, entropy_weight: 0.01}
