# The paper's ObjectNav agent.
agent: {image_size: 256, camera_height: 480, hidden_size: 2048, jitter: 0.4, shift: 16}
