_base_ = "../_base_/datasets/cifar10.py"
model = dict(
    type="Classification",
    encoder=dict(backbone=dict(type="ResNet18", small_stem=True)),
    pooler=dict(type="AveragePooler"),
    head=dict(type="ProtoHead"),
)
train_cfg = dict(batch_size=128, max_iters=70_000, val_interval=1750)  # 200 epochs
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = [dict(type="CosineAnnealingLR")]
