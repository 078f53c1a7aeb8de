# Sized for three minutes of an H100 at the target rates. It has not been timed on one.
model: vit_small
agent: {image_size: 128, camera_height: 128, hidden_size: 512, jitter: 0.2, shift: 4}
batch: {environments: 64, rollout: 32, minibatches: 4, scene_steps: 0}
optimiser: {lr: 1.0e-3, encoder_lr: 1.0e-4, scratch_lr: 1.0e-4, linear_decay: true, max_grad_norm: 1.0}
validation: {every: 0}
steps: 1500000
