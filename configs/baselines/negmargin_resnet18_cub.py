_base_ = ["../_base_/datasets/cub.py", "../_base_/schedules/episodic.py"]
model = dict(
    type="WholeClass",
    encoder=dict(backbone=dict(type="ResNet18", small_stem=True)),
    pooler=dict(type="AveragePooler"),
    cosine=30,
    margin=-0.01,
    head=dict(type="CosineHead", scale=5, class_norms=False),
)
train_cfg = dict(batch_size=256, max_iters=4600, val_interval=230)  # 200 epochs
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=230),
    dict(type="CosineAnnealingLR", begin=230),
]
