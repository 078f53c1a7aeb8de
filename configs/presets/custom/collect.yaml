# The paper's camera, and the paper's number of frames per scene.
frames: null
