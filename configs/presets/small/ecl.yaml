# Meant for a few minutes of an H100. It has not been timed on one.
model: resnet_mini
steps: 1024000
camera_height: 96
hidden_size: 256
lr: 1.0e-3
batch: {environments: 128, rollout: 32, minibatches: 8, frames_at_once: 4096, scene_steps: 0}
ppo: {epochs: 1, clip: 0.2, discount: 0.8, gae_lambda: 0.8, normalise_advantages: true, value_weight: 0.1}
curiosity: {lr: 1.0e-3}
representation: {lr: 1.0e-3, epochs: 1, minibatches: 8, head_size: 128, cloud_size: 256, points_per_frame: 256, points: 512}
labelled: {frames: 40000, height: 192, per_training_scene: 10, per_held_out_scene: 50}
survey_episodes: 128
