# Whole-class training and a discriminant head, on ARN's backbone.
_base_ = "../_base_/schedules/best.py"
model = dict(
    type="WholeClass",
    encoder=dict(backbone=dict(type="C3D")),
    pooler=dict(type="SecondOrderPooler"),
    head=dict(type="DiscriminantHead"),
    cosine=16,
    label_smoothing=0.1,
)
data = dict(type="utd_mhad")
preprocess = dict(frames=16, size=48, mean=[0.3474], std=[0.21])
augment = [
    dict(type="RandomAffine", degrees=5, zoom=0.15, shift=0.08),
    dict(type="TemporalCrop", shortest=0.8),
]
train_cfg = dict(batch_size=16, max_iters=1000, val_interval=250)
test_cfg = dict(query=5)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
