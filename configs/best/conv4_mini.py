_base_ = "conv4_cub_crop.py"
data = dict(type="mini_imagenet")
