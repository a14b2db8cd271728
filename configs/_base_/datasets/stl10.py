data = dict(type="stl10")
preprocess = dict(frames=1, size=96)
augment = [dict(type="RandomAffine", shift=0.125), dict(type="RandomFlip")]
