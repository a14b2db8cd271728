_base_ = "sosn_hmdb.py"
model = dict(
    self_supervision=dict(type="SpatialJigsaw"),
    losses=dict(discriminator=dict(type="Discriminator", weight=0.3)),
)
