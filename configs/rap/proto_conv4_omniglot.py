_base_ = "../baselines/proto_conv4_omniglot.py"
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
