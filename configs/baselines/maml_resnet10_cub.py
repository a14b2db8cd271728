_base_ = ["../_base_/datasets/cub.py", "../_base_/schedules/episodic.py"]
model = dict(
    type="MAML",
    encoder=dict(backbone=dict(type="ResNet10", small_stem=True)),
    pooler=dict(type="AveragePooler"),
)
train_cfg = dict(episodes=4)
