_base_ = ["../_base_/datasets/mini_imagenet.py", "../_base_/schedules/simpleshot.py"]
model = dict(
    type="WholeClass",
    encoder=dict(backbone=dict(type="ResNet18", small_stem=True)),
    pooler=dict(type="AveragePooler"),
    head=dict(type="SimpleShotHead"),
)
