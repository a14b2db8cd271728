_base_ = ["../_base_/datasets/mini_imagenet.py", "../_base_/schedules/episodic.py"]
model = dict(
    encoder=dict(backbone=dict(type="Conv4", pooled=2, unpadded=2)),
    pooler=dict(type="NoPooler"),
    head=dict(type="RelationHead"),
)
optim_wrapper = dict(clip_grad=dict(max_norm=0.5))
