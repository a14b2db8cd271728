# SimpleShot's 90 epochs of miniImageNet, which LaplacianShot and TIM follow.
train_cfg = dict(batch_size=256, max_iters=13_500, val_interval=750)
test_cfg = dict(way=5, shot=[1, 5], query=15, episodes=10_000)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=1e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[6750, 10_125], gamma=0.1)]
