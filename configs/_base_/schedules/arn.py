train_cfg = dict(way=5, shot=1, query=3, max_iters=100_000, val_interval=1000, norm_batches=10)
val_cfg = dict(episodes=200)
test_cfg = dict(way=5, shot=[1, 5], query=5, episodes=600)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3), clip_grad=dict(max_norm=0.5))
param_scheduler = [dict(type="StepLR", step_size=50_000, gamma=0.5)]
