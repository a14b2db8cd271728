_base_ = ["../_base_/datasets/mini_imagenet.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
    head=dict(type="MatchingHead"),
)
