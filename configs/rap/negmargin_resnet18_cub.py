_base_ = "../baselines/negmargin_resnet18_cub.py"
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
test_cfg = dict(query=16)
