_base_ = ["../_base_/datasets/cub.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
    head=dict(type="ProtoHead"),
)
