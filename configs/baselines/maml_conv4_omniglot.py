_base_ = ["../_base_/datasets/omniglot.py", "../_base_/schedules/episodic.py"]
model = dict(
    type="MAML",
    encoder=dict(backbone=dict(type="Conv4")),
    pooler=dict(type="FlattenPooler"),
    steps=1,
    rate=0.1,
)
train_cfg = dict(episodes=32, query=1)
