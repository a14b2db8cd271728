_base_ = "sosn_hmdb.py"
model = dict(encoder=dict(attention=dict(spatial=dict(type="SpatialAttention"))))
