# PIRLNav: 40,000 updates of 128 environments.
steps: 327680000
batch: {environments: 128}
optimiser: {weight_decay: 0}
reward: {kind: sparse, success: 2.5, radius: 0.1}
validation: {every: 8192000}
