# The config's input size and frames are kept. Nothing is mirrored: swipe-left is not swipe-right.
data = dict(type="folder")
augment = [dict(type="RandomResizedCrop", scale=(0.7, 1.0)), dict(type="ColorJitter", strength=0.2)]
