_base_ = ["../_base_/datasets/cub.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="ResNet10", small_stem=True)),
    pooler=dict(type="AveragePooler"),
    head=dict(type="ProtoHead"),
)
