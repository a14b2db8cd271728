data = dict(type="cifar100")
preprocess = dict(frames=1, size=32)
augment = [dict(type="RandomAffine", shift=0.125), dict(type="RandomFlip")]
