_base_ = "../baselines/maml_resnet10_cub.py"
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
train_cfg = dict(max_iters=120_000)
test_cfg = dict(query=16, episodes=1200)
