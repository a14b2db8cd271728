data = dict(type="utd_mhad")
preprocess = dict(frames=20, size=128, mean=[0.3474] * 3, std=[0.21] * 3)
augment = []
