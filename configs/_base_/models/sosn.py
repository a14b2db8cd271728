# C3D SoSN, the network to which ARN adds attention and self-supervision.
model = dict(
    encoder=dict(backbone=dict(type="C3D")),
    pooler=dict(type="SecondOrderPooler"),
    head=dict(type="RelationHead"),
)
