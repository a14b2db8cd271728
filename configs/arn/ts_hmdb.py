_base_ = "sosn_hmdb.py"
model = dict(
    self_supervision=dict(type="TemporalJigsaw"),
    losses=dict(discriminator=dict(type="Discriminator", weight=0.3)),
)
