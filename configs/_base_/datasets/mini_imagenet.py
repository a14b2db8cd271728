_base_ = "../photos.py"
data = dict(type="mini_imagenet")
