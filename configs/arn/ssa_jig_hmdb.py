_base_ = "sosn_hmdb.py"
model = dict(
    encoder=dict(attention=dict(spatial=dict(type="SpatialAttention"))),
    self_supervision=dict(type="SpatialJigsaw"),
    losses=dict(
        discriminator=dict(type="Discriminator", weight=0.3),
        alignment=dict(type="Alignment", weight=0.3, slack=0.0),
    ),
)
