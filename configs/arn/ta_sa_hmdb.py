_base_ = "sosn_hmdb.py"
_gates = dict(
    spatial=dict(type="SpatialAttention", offset=1.0),
    temporal=dict(type="TemporalAttention", offset=0.5),
)
model = dict(encoder=dict(attention=_gates))
