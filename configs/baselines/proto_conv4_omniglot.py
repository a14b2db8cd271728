_base_ = ["../_base_/datasets/omniglot.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
    head=dict(type="ProtoHead"),
)
train_cfg = dict(way=60, query=2, max_iters=5000, val_interval=500)
val_cfg = dict(way=20)  # 5-way scores are too near 100 to choose between checkpoints
test_cfg = dict(episodes=2000)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = [dict(type="CosineAnnealingLR")]
