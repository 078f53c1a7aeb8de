optimiser: {lr: 1.0e-3, linear_decay: false}
stages: {final_lr: 5.0e-5, critic_decay: [50, 100], actor_warm_up: [50, 100]}
steps: 1000000
