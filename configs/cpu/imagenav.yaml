# A tiny ImageNav agent for easy episodes in a few houses, on one CPU core. Use it with --preset demo.
task: imagenav
encoder: scratch
model: resnet_tiny
steps: 3000000
max_distance: 3
max_episode_steps: 64
agent: {image_size: 16, camera_height: 16, compression_size: 256, visual_size: 256, hidden_size: 128, layers: 2, jitter: 0, shift: 0}
batch: {environments: 256, rollout: 8, minibatches: 4, frames_at_once: 512}
optimiser: {lr: 1.5e-3, scratch_lr: 1.5e-3, linear_decay: true, max_grad_norm: 0.5}
# A short horizon and a small prize keep the noise low: nearly every step forward then tells where the goal lies.
ppo: {epochs: 1, discount: 0.92, gae_lambda: 0.6, entropy_weight: 0.06, value_weight: 2, normalise_advantages: true}
reward: {kind: distance, success: 1, slack: 0}
