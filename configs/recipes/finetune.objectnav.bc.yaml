# 12,000 updates of 512 environments, validated every 1,000.
steps: 393216000
batch: {environments: 512, frames_at_once: 256}
optimiser: {lr: 1.0e-3, encoder_lr: 1.0e-4, scratch_lr: 1.0e-4, linear_decay: true}
validation: {every: 32768000}
