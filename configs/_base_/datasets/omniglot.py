data = dict(type="omniglot")
preprocess = dict(frames=1, size=28, mean=[1.0], std=[0.5])  # the paper is 0, as the padding is
augment = []
