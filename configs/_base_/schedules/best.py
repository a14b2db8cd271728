train_cfg = dict(batch_size=64, max_iters=5000, val_interval=1000)
val_cfg = dict(shot=[1, 5])
test_cfg = dict(episodes=2000)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-3, weight_decay=0.05))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=150),
    dict(type="CosineAnnealingLR", begin=150),
]
