"""The core of upsampling and adaptive pooling: each pixel written combines a box of the pixels read."""
