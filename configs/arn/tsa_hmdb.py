_base_ = "sosn_hmdb.py"
model = dict(
    encoder=dict(attention=dict(temporal=dict(type="TemporalAttention"))),
    self_supervision=dict(type="TemporalJigsaw"),
    losses=dict(
        discriminator=dict(type="Discriminator", weight=0.3),
        alignment=dict(type="Alignment", weight=0.3, slack=0.0),
    ),
)
