_base_ = "sosn_hmdb.py"
model = dict(encoder=dict(attention=dict(temporal=dict(type="TemporalAttention"))))
