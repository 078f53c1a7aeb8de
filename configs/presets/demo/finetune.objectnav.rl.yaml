batch: {environments: 64, rollout: 32}
optimiser: {linear_decay: false}
stages: {final_lr: 1.0e-4, critic_decay: [10, 20], actor_warm_up: [10, 20]}
max_episode_steps: 200
steps: 204800
