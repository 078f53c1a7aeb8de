model: resnet_mini
steps: 102400
episode_steps: 256
camera_height: 48
hidden_size: 128
lr: 1.0e-3
batch: {environments: 32, rollout: 32, minibatches: 4, frames_at_once: 2048, scene_steps: 0}
# A short horizon, since a few updates cannot learn a value over a long one.
ppo: {epochs: 1, clip: 0.2, discount: 0.8, gae_lambda: 0.8, normalise_advantages: true, value_weight: 0.1}
curiosity: {lr: 1.0e-3}
representation: {lr: 1.0e-3, epochs: 1, minibatches: 4, head_size: 64, cloud_size: 128, points_per_frame: 32, points: 64}
labelled: {frames: 6000, height: 96, per_training_scene: 10, per_held_out_scene: 20}
