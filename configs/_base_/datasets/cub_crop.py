_base_ = "../photos.py"
data = dict(type="cub_crop")
