# It has three blocks.
data2vec:
  top_blocks: 2
