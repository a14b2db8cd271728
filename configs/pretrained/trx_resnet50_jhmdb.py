# TRX on a frozen ResNet-50. With no augmentation, each file is embedded once.
_base_ = "../_base_/schedules/arn.py"
model = dict(
    encoder=dict(backbone=dict(type="ResNet50", pretrained=True), frozen_stages=-1),
    pooler=dict(type="FramePooler"),
    head=dict(type="TRXHead"),
)
data = dict(type="jhmdb")
preprocess = dict(frames=8, size=224)
train_cfg = dict(max_iters=2000, val_interval=200)
optim_wrapper = dict(optimizer=dict(lr=1e-5))
param_scheduler = []
