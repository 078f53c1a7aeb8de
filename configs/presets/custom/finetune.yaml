# The paper's agent on one GPU's worth of environments, for as long as the data warrants.
batch: {environments: 64}
validation: {every: null}
steps: null
