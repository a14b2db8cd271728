_base_ = ["../_base_/datasets/mini_imagenet.py", "../_base_/schedules/episodic.py"]
model = dict(
    type="WholeClass",
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
    head=dict(type="BaselineHead"),
)
train_cfg = dict(batch_size=16, max_iters=960_000, val_interval=24_000)  # 400 epochs
