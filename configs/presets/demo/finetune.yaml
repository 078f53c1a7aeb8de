model: vit_tiny
agent: {image_size: 48, camera_height: 48, compression_size: 1024, visual_size: 192, hidden_size: 192, layers: 1, jitter: 0.1, shift: 2}
batch: {environments: 32, rollout: 16, scene_steps: 0, frames_at_once: 256}
optimiser: {lr: 2.0e-3, encoder_lr: 7.0e-4, scratch_lr: 7.0e-4, linear_decay: true, max_grad_norm: 1.0}
validation: {every: 0}
steps: 256000
