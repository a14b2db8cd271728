# Chen et al. (2019).
train_cfg = dict(way=5, shot=1, query=16, max_iters=60_000, val_interval=1000)
test_cfg = dict(way=5, shot=[1, 5], query=15, episodes=600)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
