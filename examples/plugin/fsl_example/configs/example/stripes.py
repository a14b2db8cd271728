# All four components, with the toolkit's own rotation and alignment: `fsl train example/stripes`.
model = dict(
    encoder=dict(
        backbone=dict(type="Strided"), attention=dict(spot=dict(type="Spotlight", after=2))
    ),
    pooler=dict(type="AveragePooler"),
    head=dict(type="NearestShotHead"),
    self_supervision=dict(type="Rotation"),
    losses=dict(alignment=dict(type="Alignment")),
)
data = dict(type="stripes")
preprocess = dict(size=32)
train_cfg = dict(query=5, max_iters=200, val_interval=100)
