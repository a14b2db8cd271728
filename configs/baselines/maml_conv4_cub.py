_base_ = ["../_base_/datasets/cub.py", "../_base_/schedules/episodic.py"]
model = dict(
    type="MAML",
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
)
train_cfg = dict(episodes=4)
