model: resnet_mini
steps: 12000
lr: 5.0e-4
agent: {camera_height: 96, map_pixels: 32, map_channels: 8, points_per_frame: 256, points: 64, cloud_size: 128, hidden_size: 64}
batch: {environments: 16, rollout: 5, minibatches: 2, scene_steps: 0}
ppo: {epochs: 3, discount: 0.7, gae_lambda: 0.8, entropy_weight: 0.01}
