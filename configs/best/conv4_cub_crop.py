# Whole-class training, second-order pooling and a discriminant head, on Conv-4's own weights.
_base_ = "../_base_/schedules/best.py"
model = dict(
    type="WholeClass",
    encoder=dict(backbone=dict(type="Conv4", pooled=3)),
    pooler=dict(type="BDCPooler"),
    head=dict(type="DiscriminantHead"),
    cosine=16,
    label_smoothing=0.1,
)
data = dict(type="cub_crop")
preprocess = dict(size=64, margin=1.15)
augment = [
    dict(type="RandomResizedCrop", scale=(0.35, 1.0)),
    dict(type="ColorJitter", strength=0.2),
    dict(type="RandomFlip"),
]
