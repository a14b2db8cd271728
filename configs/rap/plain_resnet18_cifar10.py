_base_ = "../baselines/plain_resnet18_cifar10.py"
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
# The paper's 4,000 epochs, which go on from a trained network: set backbone_from.
train_cfg = dict(max_iters=1_124_000, val_interval=28_100)
optim_wrapper = dict(optimizer=dict(lr=1e-6))
param_scheduler = []
