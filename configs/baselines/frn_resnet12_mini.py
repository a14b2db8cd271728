_base_ = ["../_base_/datasets/mini_imagenet.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="ResNet12")),
    pooler=dict(type="NoPooler"),
    head=dict(type="FRNHead"),
)
