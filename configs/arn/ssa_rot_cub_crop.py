# ARN on images: its spatial attention, second-order pooling, rotation and alignment on Conv-4.
_base_ = [
    "../_base_/models/sosn.py",
    "../_base_/datasets/cub_crop.py",
    "../_base_/schedules/episodic.py",
]
model = dict(
    encoder=dict(
        backbone=dict(type="Conv4", pooled=2), attention=dict(spatial=dict(type="SpatialAttention"))
    ),
    self_supervision=dict(type="Rotation"),
    losses=dict(discriminator=dict(type="Discriminator"), alignment=dict(type="Alignment")),
)
