_base_ = "../baselines/laplacian_resnet18_mini.py"
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
test_cfg = dict(query=16)
