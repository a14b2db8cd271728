# The input and augmentation of Chen et al. (2019), which RAP uses too.
preprocess = dict(frames=1, size=84, margin=1.15)
augment = [dict(type="RandomResizedCrop"), dict(type="ColorJitter"), dict(type="RandomFlip")]
