"""A prepared scene is one array of 32-bit words, the same on disk, in memory and on a GPU.

In order: the header, nodes, triangles, vertex colours, the triangles' original numbers, materials,
warnings, texels. A kernel needs only the array's address, so one launch can serve any number of scenes.
"""

VERSION = 2

# Header. Each *_AT is an offset in words.
CHECKSUM_WORDS = 2  # the first two, over all the rest; only files have them
VERSION_WORD = 3
UP_IS_Z = 4
TRIANGLE_COUNT = 5
TRIANGLES_AT = 7
COLOURS_AT = 8  # three RGBX words a triangle; 0 if there are none
ORDER_AT = 9
MATERIALS_AT = 10
WARNINGS_AT = 11  # the reader's, as JSON
WARNINGS_BYTES = 12
HEADER_WORDS = 16

# A node holds both children's boxes (low, high: twelve floats), then their links.
# A link is a node's number or, if negative, a leaf: ~(first triangle << LEAF_BITS | count).
# There are two pairs of links: the CPU tests up to 16 triangles at once, so its leaves start higher in the tree.
# The root is the first child of node 0.
NODE_WORDS = 16
GPU_LINKS, GPU_LEAF_TRIANGLES = 12, 3
CPU_LINKS, CPU_LEAF_TRIANGLES = 14, 16
LEAF_BITS = 5
MAX_DEPTH = 64  # which bounds the kernels' stacks

# A triangle holds three corners, three texture coordinates and its material's number.
TRIANGLE_WORDS = 16
TRIANGLE_UVS = 9
TRIANGLE_MATERIAL = 15

# Material. Texels are RGBX words, or BC1 blocks of two words.
TEXELS_AT = 0  # in lines, so that 32 bits reach 128 GiB
WIDTH = 1
HEIGHT = 2
LAST_LEVEL = 3
WRAP = 4  # across, then down
NEAREST = 6
COMPRESSED = 7
COLOUR = 8  # three floats
LEVELS_AT = 16  # each mip level's offset in words from TEXELS_AT
MATERIAL_WORDS = 32

LINE_WORDS = 16

# Past these, an offset would not fit in 32 bits.
MAX_TRIANGLES = 50_000_000
MAX_TEXTURE_SIDE = 32_768

# A camera is its eye, then its unit axes: right, down, forward.
CAMERA_FLOATS = 12
NEAR = 0.01
FAR = 1000.0
